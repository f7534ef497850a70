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
	return &tumbling[K, WK, V, A]{windowOp: w, windows: state.NewSegments(w.op.State, w.Spec.Schema, w.describe())}
}

func (t *tumbling[K, WK, V, A]) add(k K, v V, m *task.Meta) {
	if m.Time < t.start || m.Time >= t.end {
		t.start, t.end = t.Grid.First(m.Time)
	}
	if max(m.Watermark, *t.watermark) >= t.end {
		t.refuse(k, v, m)
	} else if err := foldInto(t.windows.Open(t.start), k, &t.Fold, k, v, m.Time, t.Stamp); err != nil {
		task.Fail(t.op, err, k, v, m)
	} else if t.tell.On && t.tell.Watched(k) {
		t.tell.ChangedAt(m.Time)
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

// foldInto adds a record to a row that is a bare accumulator.
func foldInto[R, K comparable, V, A any](rows *state.Map[R, A], row R, fold *Fold[K, V, A], k K, v V, time int64, stamp Stamp) error {
	ref := rows.Ref(row)
	acc, err := fold.Apply(k, ref.Value, ref.Present, v)
	if err != nil {
		abandon(rows, ref)
		return err
	}
	if !ref.Present || stamp.prefers(time, ref.Time) {
		ref.Time = time
	}
	ref.Value = acc
	rows.Save(ref)
	return nil
}

func (s Stamp) prefers(time, other int64) bool { return (time < other) == (s == StampEarliest) }

// emitRows emits the final results of a fixed window from bare accumulators.
func (w *windowOp[K, WK, V, A]) emitRows(rows *state.Map[K, A], start, end int64) {
	for k, row := range rows.All() {
		if w.Stamp == StampEnd {
			row.Time = end - 1
		}
		w.emitFinal(k, start, end, row.Value, row.Time)
		if w.closed != nil {
			w.closed.keep(k, start, end, row.Value)
		}
		w.op.Fired()
	}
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
