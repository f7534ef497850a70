package process

import (
	"github.com/millrace-streams/millrace/internal/op/table"
	"github.com/millrace-streams/millrace/internal/op/window"
	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// A Span is a key's window, from Start to End.
type Span struct {
	Key        types.Ptr
	Start, End int64
}

func (w Span) at() state.SortKey { return state.SortKey{Time: w.End, Seq: w.Start} }

// Windows keeps a value for each key and window, whatever its bounds, until the
// store's clock is a retention past the window's end.
type Windows struct {
	copier
	p         *Processor
	rows      *state.Series[types.Ptr] // by end, then start
	loader    *loader
	values    *types.Pool
	expiry    *state.Expiry
	retention int64
	notifier  table.Notifier
	unowned   *unownedWrites

	// longest is the length of the longest window, which tells a scan where to stop.
	highest, clock, longest *int64
}

// NewWindows adds Windows to p.
func NewWindows(p *Processor, spec Owned, retention int64) *Windows {
	s := &Windows{
		copier: newCopier(spec.Spec), p: p, retention: retention, values: types.NewPool(spec.Value),
		rows:    state.NewSeries(p.State, spec.Key, spec.Boxed(state.Order{Time: true, Seq: true}), "windows of a processor"),
		expiry:  state.NewExpiry(p.State, spec.Name, spec.Key, retention),
		highest: p.State.Scalar(spec.Name+"/highest", state.MinTime),
		clock:   p.State.Scalar(spec.Name+"/clock", state.MinTime),
		longest: p.State.Scalar(spec.Name+"/longest", 0),
		unowned: newUnownedWrites(p, spec),
	}
	s.loader = p.addLoader(s.rows, spec.Key)
	free := s.values.Free
	pruner := &state.Pruner{Load: s.rows.Prefetch, Stop: p.Fired, Prune: func(k types.Ptr) bool {
		return s.rows.Prune(k, state.Add(s.cutoff(), 1), nil, free)
	}}
	p.AfterAdvance(func(watermark int64) {
		if p.Watermarked && watermark != state.End {
			*s.clock = max(*s.clock, min(*s.highest, watermark))
		}
		s.expiry.Expire(s.cutoff(), pruner)
	})
	*task.Store[*window.Rows](p.Task, spec.Name) = &window.Rows{Key: spec.Key, Value: spec.Value, Each: func(visit func(k types.Ptr, start, end int64, v types.Ptr)) {
		s.Scan(state.Range{}, state.MinTime, state.End, func(w Span, v types.Ptr) bool {
			visit(w.Key, w.Start, w.End, v)
			return true
		})
	}}
	s.notifier = table.Serve(p.Op, spec.Schema, s.rows.Keys, func(k types.Ptr, f *queryable.Filter, yield func(queryable.Row) bool) {
		s.scanKey(k, f.From, f.To, f.Reverse, func(w Span, v types.Ptr) bool { return yield(s.queryRow(w, v)) })
	})
	return s
}

func (s *Windows) queryRow(w Span, v types.Ptr) queryable.Row {
	return queryable.Row{Value: s.notifier.Value(v), Start: w.Start, End: w.End, Deleted: v == nil}
}

// cutoff returns the latest end that has expired.
func (s *Windows) cutoff() int64 { return state.Add(*s.clock, -s.retention) }

// Get returns the value of a window, or nil.
func (s *Windows) Get(w Span) types.Ptr {
	if w.End <= s.cutoff() {
		return nil
	}
	s.loader.read(w.Key)
	v, _ := s.rows.Read(w.Key).Get(w.at())
	return s.lend(v)
}

// Put sets the value of a window, unless that has expired.
func (s *Windows) Put(w Span, v types.Ptr) bool {
	if s.unowned.note(w.Key); w.End <= s.cutoff() {
		s.p.Counts.Dropped++
		return false
	}
	v = s.own(s.values.Box(v))
	s.values.Free(s.rows.Write(w.Key).Swap(w.at(), v))
	if s.expiry.Note(w.Key, w.End); s.notifier.Watched(w.Key) {
		s.notifier.Changed(s.queryRow(w, v))
	}
	*s.longest = max(*s.longest, w.End-w.Start)

	// Today's window ends beyond the horizon, and must still expire last month's.
	if w.End <= s.p.Horizon {
		*s.highest = max(*s.highest, w.End)
	} else if w.Start <= s.p.Horizon {
		*s.highest = max(*s.highest, w.Start)
	}
	if !s.p.Watermarked {
		*s.clock = *s.highest
	}
	return true
}

// Delete removes a window.
func (s *Windows) Delete(w Span) {
	if s.notifier.Watched(w.Key) && s.Get(w) != nil {
		s.notifier.Changed(s.queryRow(w, nil))
	}
	s.rows.Write(w.Key).Delete(w.at())
}

// Scan visits the windows of some keys that end no earlier than from and start
// no later than to.
func (s *Windows) Scan(keys state.Range, from, to int64, yield func(Span, types.Ptr) bool) {
	normalizeRange(s.Key, keys)
	if low, high := keys.Low, keys.High; low.Set && high.Set && !high.Excluded && s.Key.Equal(low.Key, high.Key) {
		s.loader.read(low.Key)
		s.scanKey(low.Key, from, to, keys.Reverse, yield)
		return
	}
	for k := range s.rows.Keys(keys) {
		if !s.scanKey(k, from, to, keys.Reverse, yield) {
			return
		}
	}
}

func (s *Windows) scanKey(k types.Ptr, from, to int64, reverse bool, yield func(Span, types.Ptr) bool) bool {
	ends := state.Range{
		Low:     state.At(state.SortKey{Time: max(from, s.cutoff()), Seq: state.MinTime}),
		High:    state.At(state.SortKey{Time: state.Add(to, *s.longest), Seq: state.End}),
		Reverse: reverse,
	}
	for w, v := range s.rows.Read(k).Scan(ends) {
		if w.Seq <= to && w.Time > s.cutoff() && !yield(Span{k, w.Seq, w.Time}, s.lend(v)) {
			return false
		}
	}
	return true
}
