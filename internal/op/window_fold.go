package op

import (
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// Fixed windows with one result each keep a bare accumulator for each key and
// slice of their grid. This file has the ways in which records get there.

// onTime turns to the slice of a record, and reports whether all its windows are open.
func (w *windowOp[K, WK, V, A]) onTime(m *task.Meta) bool {
	if !w.slice.has(m.Time) {
		w.slice = w.Grid.sliceOf(m.Time)
	}
	return max(m.Watermark, *w.watermark) < w.slice.firstEnd
}

// takeBatches has on-time records and partials go to slices, and the rest to add
// and overdue.
func (w *windowOp[K, WK, V, A]) takeBatches(slices *state.Segments[K, A], add task.Emit[K, V], overdue task.Emit[K, Partial[A]]) {
	if w.WallClock {
		return
	}
	w.In.Offer(w.op.Task, func(records []task.Record[K, V]) int {
		if r := &records[0]; w.notifier.On || w.Fold.undo != nil || !w.onTime(&r.Meta) {
			add(r.Key, r.Value, &r.Meta)
			return 1
		}
		return w.foldAll(slices.Open(w.slice.from), records, add)
	})
	if w.Partials == nil {
		return
	}
	merge := func(k K, p Partial[A], m *task.Meta) {
		if w.op.Received(p.Records); w.onTime(m) {
			mergeInto(w, slices.Open(w.slice.from), k, k, p.Value, m)
		} else {
			overdue(k, p, m)
		}
	}
	w.Partials.Offer(w.op.Task, func(records []task.Record[K, Partial[A]]) int {
		n := 1
		if w.onTime(&records[0].Meta) {
			n = len(locate(&w.ahead, slices.Open(w.slice.from), records))
		}
		for c := w.op.Cursor(); c.At < n; c.At++ {
			r := &records[c.At]
			merge(r.Key, r.Value, &r.Meta)
		}
		return n
	})
	w.Partials.Subscribe(w.op.Task, merge)
}

// foldAll adds the first records in place if they have rows in the current slice.
func (w *windowOp[K, WK, V, A]) foldAll(rows *state.Map[K, A], records []task.Record[K, V], add task.Emit[K, V]) (n int) {
	hints, at := locate(&w.ahead, rows, records), w.slice
	c := w.op.Cursor()
	defer task.RecoverBatch(w.op, records, c, &n)
	for ; c.At < len(hints); c.At++ {
		r := &records[c.At]
		var row *state.Row[A]
		if r.Time >= at.from && r.Time < at.to && r.Watermark < at.firstEnd {
			row = rows.Edit(r.Key, hints[c.At])
		}
		if row == nil {
			add(r.Key, r.Value, &r.Meta)
			continue
		}
		c.Calling = true
		row.Value = w.Fold.Add(r.Key, row.Value, r.Value)
		c.Calling = false
		row.Time = w.Stamp.choose(row.Time, r.Time)
	}
	return c.At
}

// foldInto adds a record to a row.
func foldInto[R, K, WK comparable, V, A any](w *windowOp[K, WK, V, A], rows *state.Map[R, A], row R, k K, v V, m *task.Meta) {
	ref := rows.Ref(row)
	// As in Aggregate, this is Fold.Apply by hand.
	folded := false
	defer func() {
		if !folded {
			err := task.Caught(recover())
			abandon(rows, ref)
			task.Fail(w.op, err, k, v, m)
		}
	}()
	switch {
	case !ref.Present:
		ref.Value, ref.Time = w.Fold.First(k, v), m.Time
	case w.Fold.undo == nil:
		ref.Value = w.Fold.Add(k, ref.Value, v)
		ref.Time = w.Stamp.choose(ref.Time, m.Time)
	default:
		w.Fold.undo.mustCall(w.Fold.Add, k, slot{start: w.slice.from}, &ref.Value, v)
		ref.Time = w.Stamp.choose(ref.Time, m.Time)
	}
	folded = true
	if rows.Save(ref); w.notifier.On && w.notifier.Watched(k) {
		w.notifier.ChangedAt(m.Time)
	}
}

// mergeInto adds an accumulator that nothing else has to a row.
func mergeInto[R, K, WK comparable, V, A any](w *windowOp[K, WK, V, A], rows *state.Map[R, A], row R, k K, acc A, m *task.Meta) {
	ref, time := rows.Ref(row), m.Time
	if ref.Present {
		whole, err := task.Try3(w.Fold.Merge, k, ref.Value, acc)
		if err != nil {
			abandon(rows, ref)
			task.Fail(w.op, err, k, acc, m)
			return
		}
		acc, time = whole, w.Stamp.choose(ref.Time, time)
	}
	ref.Value, ref.Time = acc, time
	if rows.Save(ref); w.notifier.On && w.notifier.Watched(k) {
		w.notifier.ChangedAt(m.Time)
	}
}

// choose returns the one of two records' times that their row keeps.
func (s Stamp) choose(a, b int64) int64 {
	if s == StampEarliest {
		return min(a, b)
	}
	return max(a, b)
}
