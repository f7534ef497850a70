package process

import (
	"iter"

	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// A Span is a key's window, from Start to End.
type Span[K comparable] struct {
	Key        K
	Start, End int64
}

// A UserWindows store keeps a value for each key and window, whatever its bounds,
// until the store's clock is a retention past the window's end.
type UserWindows[K comparable, V any] struct {
	Spec[K, V]
	p         *Processor
	rows      *state.Series[K, state.Timed[int64], V] // by end, then start
	expiry    *state.Expiry[K]
	retention int64
	notifier  Notifier[K]

	// longest is the length of the longest window, which tells a scan where to stop.
	highest, clock, longest *int64
}

// NewUserWindows adds a UserWindows store to p.
func NewUserWindows[K comparable, V any](p *Processor, spec Spec[K, V], retention int64) *UserWindows[K, V] {
	rows := state.Schema[state.Timed[int64], V]{Name: spec.Name, Order: state.TimedOrder(state.TimeOrder), Codec: spec.Codec}
	s := &UserWindows[K, V]{
		Spec: spec, p: p, retention: retention,
		rows:    state.NewSeries(p.State, spec.Order, rows, "windows of a processor"),
		expiry:  state.NewExpiry(p.State, spec.Name, spec.Order, retention),
		highest: p.State.Scalar(spec.Name+"/highest", state.MinTime),
		clock:   p.State.Scalar(spec.Name+"/clock", state.MinTime),
		longest: p.State.Scalar(spec.Name+"/longest", 0),
	}
	p.AfterAdvance(func(watermark int64) {
		if p.Watermarked && watermark != state.End {
			*s.clock = max(*s.clock, min(*s.highest, watermark))
		}
		s.expiry.Expire(s.cutoff(), s.prune, p.Fired)
	})
	*task.Store[*WindowRows[K, V]](p.Task, spec.Name) = &WindowRows[K, V]{Each: func(visit func(K, int64, int64, V)) {
		for w, v := range s.Scan(state.Range[K]{}, state.MinTime, state.End) {
			visit(w.Key, w.Start, w.End, v)
		}
	}}
	s.notifier = serve(p.Op, spec.Name, &s.Order, s.rows.Keys, func(k K, f *queryable.Filter, yield func(queryable.Row) bool) {
		s.scanKey(k, f.From, f.To, f.Reverse, func(w Span[K], v V) bool { return yield(queryable.Row{Value: v, Start: w.Start, End: w.End}) })
	})
	return s
}

// cutoff returns the latest end that has expired.
func (s *UserWindows[K, V]) cutoff() int64 { return state.Add(*s.clock, -s.retention) }

func (s *UserWindows[K, V]) prune(k K) {
	rows := s.rows.Open(k)
	for w := range rows.Scan(state.Range[state.Timed[int64]]{High: state.At(state.Timed[int64]{Time: s.cutoff(), Tie: state.End})}) {
		rows.Delete(w)
	}
}

// Get returns the value of a window.
func (s *UserWindows[K, V]) Get(w Span[K]) state.Maybe[V] {
	if w.End <= s.cutoff() {
		return state.Maybe[V]{}
	}
	return s.Copied(s.rows.Read(w.Key).Get(state.Timed[int64]{Time: w.End, Tie: w.Start}))
}

// Put sets the value of a window, unless that has expired.
func (s *UserWindows[K, V]) Put(w Span[K], v V) bool {
	if w.End <= s.cutoff() {
		s.p.Counts.Dropped++
		return false
	}
	v = s.Copy(v)
	s.rows.Open(w.Key).Put(state.Timed[int64]{Time: w.End, Tie: w.Start}, v)
	s.expiry.Note(w.Key, w.End)
	if s.notifier.On && s.notifier.Watched(w.Key) {
		s.notifier.Changed(queryable.Row{Value: v, Start: w.Start, End: w.End})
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
func (s *UserWindows[K, V]) Delete(w Span[K]) {
	if s.notifier.On && s.notifier.Watched(w.Key) && s.Get(w).Present {
		s.notifier.Changed(queryable.Row{Start: w.Start, End: w.End, Deleted: true})
	}
	s.rows.Open(w.Key).Delete(state.Timed[int64]{Time: w.End, Tie: w.Start})
}

// Scan visits the windows of some keys that end no earlier than from and start
// no later than to.
func (s *UserWindows[K, V]) Scan(keys state.Range[K], from, to int64) iter.Seq2[Span[K], V] {
	return func(yield func(Span[K], V) bool) {
		if keys.Low.Set && keys.Low == keys.High && !keys.Low.Excluded {
			s.scanKey(keys.Low.Key, from, to, keys.Reverse, yield)
			return
		}
		for k := range s.rows.Keys(keys) {
			if !s.scanKey(k, from, to, keys.Reverse, yield) {
				return
			}
		}
	}
}

func (s *UserWindows[K, V]) scanKey(k K, from, to int64, reverse bool, yield func(Span[K], V) bool) bool {
	ends := state.Range[state.Timed[int64]]{
		Low:     state.At(state.Timed[int64]{Time: max(from, s.cutoff()), Tie: state.MinTime}),
		High:    state.At(state.Timed[int64]{Time: state.Add(to, *s.longest), Tie: state.End}),
		Reverse: reverse,
	}
	for w, v := range s.rows.Read(k).Scan(ends) {
		if w.Tie <= to && w.Time > s.cutoff() && !yield(Span[K]{k, w.Tie, w.Time}, s.Copy(v)) {
			return false
		}
	}
	return true
}
