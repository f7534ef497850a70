package window

import (
	"github.com/millrace-streams/millrace/internal/op/table"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// A slicer keeps a bare accumulator for each key in each slice of a grid. A row's
// Time is the one that Stamp asks for.
type slicer struct {
	*operator
	slices *state.Segments // by start
	slice  slice           // the last record's, which spares most a division

	// Only windows that overlap have stragglers; see [sliced].
	stragglers   *state.Segments // by the start of the slice
	stragglerKey *types.Key
	straggler    types.Ptr // scratch
}

func newSlicer(w *operator, kind string) slicer {
	return slicer{operator: w, slices: state.NewSegments(w.op.State, w.Spec.Schema, kind)}
}

// input also takes the partials of a combiner, if there is one.
func (s *slicer) input() task.Consumer {
	if s.Partials != nil {
		partial := s.Partials.From.Value
		merge := s.bySlice(s.mergePartials, s.mergePartial, func(_, p types.Ptr, _ *task.Meta) { s.op.Counts.Late += *recordsOf(partial, p) })
		s.Partials.Subscribe(s.op, func(b *task.Batch, rows types.Selection) {
			for _, i := range rows {
				s.op.Received(*recordsOf(partial, b.Values.At(i)))
			}
			merge(b, rows)
		})
	}
	return s.bySlice(s.foldRecords, s.foldRecord, s.refuse)
}

// bySlice returns the Consumer that cuts a batch into runs of one slice that are on
// time, stragglers with the keys of their rows, and what is late.
func (s *slicer) bySlice(
	onTime func(into *state.Map, b *task.Batch, run types.Selection),
	straggler func(into *state.Map, row, k, v types.Ptr, m *task.Meta),
	late task.Emit,
) task.Consumer {
	return func(b *task.Batch, rows types.Selection) {
		var n int
		for ; len(rows) > 0; rows = rows[n:] {
			k, v, m := b.Record(rows[0])
			if n = 1; !s.slice.has(m.Time) {
				s.slice = s.Grid.sliceOf(m.Time)
			}
			switch cutoff := max(m.Watermark, *s.watermark); {
			case cutoff < s.slice.firstEnd:
				n += s.slice.run(b, rows[1:])
				onTime(s.slices.Open(s.slice.from), b, rows[:n])
			case cutoff < s.slice.lastEnd:
				_, end := s.Grid.First(cutoff)
				straggler(s.stragglers.Open(s.slice.from), s.joinStraggler(s.straggler, end, k), k, v, m)
			default:
				late(k, v, m)
			}
		}
	}
}

// run returns how many of the first rows are in the slice, have a key, and have missed
// none of its windows by their own watermarks.
func (s *slice) run(b *task.Batch, rows types.Selection) int {
	meta, from, to, firstEnd := b.Meta, s.from, s.to, s.firstEnd
	for n, i := range rows {
		if m := &meta[i]; m.Time < from || m.Time >= to || m.Watermark >= firstEnd || m.Flags != 0 {
			return n
		}
	}
	return len(rows)
}

// joinStraggler sets key to that of a straggler's row, and returns it.
func (s *slicer) joinStraggler(key types.Ptr, firstEnd int64, k types.Ptr) types.Ptr {
	*types.As[int64](s.stragglerKey.Field(key, 0)) = firstEnd
	s.Spec.Key.Copy(s.stragglerKey.Field(key, 1), k)
	return key
}

func (s *slicer) splitStraggler(key types.Ptr) (firstEnd int64, k types.Ptr) {
	return *types.As[int64](s.stragglerKey.Field(key, 0)), s.stragglerKey.Field(key, 1)
}

func (s *slicer) foldRecords(into *state.Map, b *task.Batch, run types.Selection) {
	entries := into.Locate(b.Keys, run)
	if !s.Fold.Batched() || s.notifier.Watching() {
		for _, i := range run {
			k, v, m := b.Record(i)
			s.foldRecord(into, k, k, v, m)
		}
		return
	}
	for {
		n, err := s.Fold.ApplyAll(into, entries, b, run, types.Column{}, nil)
		meta, stamp := b.Meta, s.Stamp
		for j, i := range run[:n] {
			row := into.At(entries[j])
			row.Time = stamp.choose(row.Time, meta[i].Time)
		}
		if err == nil {
			return
		}
		k, v, m := b.Record(run[n])
		s.op.Fail(err, s.Fold.In, k, v, m)
		entries, run = entries[n+1:], run[n+1:]
	}
}

func (s *slicer) foldRecord(into *state.Map, row, k, v types.Ptr, m *task.Meta) {
	ref := into.Ref(row)
	if err := s.Fold.Apply(k, table.Slot{Start: s.slice.from}, ref.Value, ref.Present, v); err != nil {
		into.Abandon(ref)
		s.op.Fail(err, s.Fold.In, k, v, m)
		return
	}
	if s.save(into, ref, m.Time); s.notifier.Watched(k) {
		s.notifier.ChangedAt(m.Time)
	}
}

// save ends the change of a row by what has a timestamp.
func (s *slicer) save(rows *state.Map, ref state.Ref, time int64) {
	if ref.Present {
		time = s.Stamp.choose(ref.Time, time)
	}
	ref.Time = time
	rows.Save(ref)
}

func (s *slicer) mergePartials(into *state.Map, b *task.Batch, run types.Selection) {
	into.Load(b.Keys, run)
	for _, i := range run {
		k, partial, m := b.Record(i)
		s.mergePartial(into, k, k, partial, m)
	}
}

// mergePartial uses a partial as the accumulator that it starts with.
func (s *slicer) mergePartial(into *state.Map, row, k, acc types.Ptr, m *task.Meta) {
	if err := s.merge(into, row, k, acc, m.Time); err != nil {
		s.failMerge(err, k, acc, m)
	} else if s.notifier.Watched(k) {
		s.notifier.ChangedAt(m.Time)
	}
}

// merge adds to a row an accumulator of k's, whose parts Merge may keep or change.
func (s *slicer) merge(into *state.Map, row, k, acc types.Ptr, time int64) error {
	ref := into.Ref(row)
	if ref.Present {
		first := ref.Value
		if s.Fold.Undoes() {
			first = s.Spec.Copy(s.old, first)
		}
		if err := state.Try(func() { s.Fold.Merge(ref.Value, k, first, acc) }); err != nil {
			into.Abandon(ref)
			return err
		}
	} else {
		s.Spec.Value.Copy(ref.Value, acc)
	}
	s.save(into, ref, time)
	return nil
}

func (s *slicer) failMerge(err error, k, acc types.Ptr, m *task.Meta) {
	s.op.Fail(err, s.Fold.In.Of(s.Spec.Value), k, acc, m)
}

// emitRows emits the final results of a window. If it yields, it leaves only the rows
// that it has not emitted.
func (s *slicer) emitRows(rows *state.Map, start, end int64) (done bool) {
	return rows.Drain(func(k types.Ptr, row state.Row) bool { return s.emitRow(k, row.Value, row.Time, start, end) })
}

func (s *slicer) emitRow(k, acc types.Ptr, time, start, end int64) (stop bool) {
	if s.Stamp == StampEnd {
		time = end - 1
	}
	if s.emitFinal(k, start, end, acc, time); s.closed != nil {
		s.closed.keep(k, start, end, acc)
	}
	return s.op.Fired()
}

// choose returns the one of two records' times that their row keeps.
func (s Stamp) choose(a, b int64) int64 {
	if s == StampEarliest {
		return min(a, b)
	}
	return max(a, b)
}
