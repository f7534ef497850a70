package op

import (
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// tumbling keeps fixed windows that do not overlap and have one result each. A
// row is the bare accumulator, and its Time is the one that Stamp asks for.
type tumbling[K, WK comparable, V, A any] struct {
	*windowOp[K, WK, V, A]
	windows    *state.Segments[K, A] // by start
	start, end int64                 // the last record's window, which spares most a division
}

func newTumbling[K, WK comparable, V, A any](w *windowOp[K, WK, V, A]) *tumbling[K, WK, V, A] {
	t := &tumbling[K, WK, V, A]{windowOp: w, windows: state.NewSegments(w.op.State, w.Spec.Schema, w.describe())}
	w.lookAhead(t.windows)
	return t
}

func (t *tumbling[K, WK, V, A]) add(k K, v V, m *task.Meta) {
	if m.Time < t.start || m.Time >= t.end {
		t.start, t.end = t.Grid.First(m.Time)
	}
	if hint := t.ahead.next(); max(m.Watermark, *t.watermark) >= t.end {
		t.refuse(k, v, m)
	} else {
		foldInto(t.windowOp, t.windows.Open(t.start), k, hint, k, v, m)
	}
}

func (t *tumbling[K, WK, V, A]) advance(int64) (hold, next int64) {
	for {
		start, rows, ok := t.windows.Seek(state.Bound[int64]{}, false)
		if !ok {
			return t.gridHold(), state.End
		}
		end := t.Grid.end(start)
		if end > *t.watermark {
			return t.gridHold(), end
		}
		t.emitRows(rows, start, end)
		t.windows.Drop(start)
	}
}

func (t *tumbling[K, WK, V, A]) each(visit func(K, int64, int64, A)) {
	for start, rows := range t.windows.Scan(state.Range[int64]{}) {
		for k, row := range rows.All() {
			visit(k, start, t.Grid.end(start), row.Value)
		}
	}
}

// lookAhead has the keys of the records that are about to arrive looked up
// together, in the segment of the first.
func (w *windowOp[K, WK, V, A]) lookAhead(segments *state.Segments[K, A]) {
	if w.WallClock || w.Preview == nil {
		return
	}
	w.Preview(w.op.Task, func(records []task.Record[K, V]) {
		segments.Locate(records[0].Time, keysOf(&w.ahead, records), w.ahead.hints[:])
	})
}

// foldInto adds a record to a row that is a bare accumulator.
func foldInto[R, K, WK comparable, V, A any](w *windowOp[K, WK, V, A], rows *state.Map[R, A], row R, hint state.Hint, k K, v V, m *task.Meta) {
	ref := rows.Hinted(row, hint)
	if ref.Row == nil {
		ref = rows.Ref(row)
	}
	// As in Aggregate, this is Fold.Apply by hand.
	folded := false
	defer func() {
		if !folded {
			err := task.Caught(recover())
			abandon(rows, ref)
			task.Fail(w.op, err, k, v, m)
		}
	}()
	if !ref.Present {
		ref.Value = w.Fold.First(k, v)
		ref.Time = m.Time
	} else if ref.Value = w.Fold.Add(k, ref.Value, v); w.Stamp == StampEarliest {
		ref.Time = min(ref.Time, m.Time)
	} else {
		ref.Time = max(ref.Time, m.Time)
	}
	folded = true
	if rows.Save(ref); w.tell.On && w.tell.Watched(k) {
		w.tell.ChangedAt(m.Time)
	}
}

func (s Stamp) prefers(time, other int64) bool { return (time < other) == (s == StampEarliest) }

// emitRows emits the final results of a fixed window from bare accumulators.
func (w *windowOp[K, WK, V, A]) emitRows(rows *state.Map[K, A], start, end int64) {
	for k, row := range rows.All() {
		w.emitRow(k, row.Value, row.Time, start, end)
	}
}

func (w *windowOp[K, WK, V, A]) emitRow(k K, acc A, time, start, end int64) {
	if w.Stamp == StampEnd {
		time = end - 1
	}
	w.emitFinal(k, start, end, acc, time)
	if w.closed != nil {
		w.closed.keep(k, start, end, acc)
	}
	w.op.Fired()
}

// gridHold is the hold of fixed and sliding windows. It does not depend on the
// records so far, because one that is on time can still come with any timestamp
// in an incomplete window.
func (w *windowOp[K, WK, V, A]) gridHold() int64 {
	if w.Stamp == StampEnd {
		return state.End
	}
	return w.Earliest(*w.watermark)
}
