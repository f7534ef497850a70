package op

import (
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// tumbling keeps fixed windows that do not overlap and have one result each. A
// row's Time is the one that Stamp asks for.
type tumbling[K, WK comparable, V, A any] struct{ bare[K, WK, V, A] }

func newTumbling[K, WK comparable, V, A any](w *windowOp[K, WK, V, A]) *tumbling[K, WK, V, A] {
	t := &tumbling[K, WK, V, A]{newBare(w)}
	w.takeBatches(t.windows, t.add, func(_ K, p Partial[A], _ *task.Meta) { w.op.Counts.Late += p.Records })
	return t
}

func (t *tumbling[K, WK, V, A]) add(k K, v V, m *task.Meta) {
	if t.onTime(m) {
		foldInto(t.windowOp, t.windows.Open(t.slice.from), k, k, v, m)
	} else {
		t.refuse(k, v, m)
	}
}

func (t *tumbling[K, WK, V, A]) advance(int64) (hold, next int64) { return t.closeEach(t.emitRows) }

// emitRows emits the final results of a fixed window from bare accumulators. If it
// yields, it leaves only the rows that it has not emitted.
func (w *windowOp[K, WK, V, A]) emitRows(rows *state.Map[K, A], start, end int64) (done bool) {
	return rows.Drain(func(k K, row state.Row[A]) bool { return w.emitRow(k, row.Value, row.Time, start, end) })
}

func (w *windowOp[K, WK, V, A]) emitRow(k K, acc A, time, start, end int64) (stop bool) {
	if w.Stamp == StampEnd {
		time = end - 1
	}
	w.emitFinal(k, start, end, acc, time)
	if w.closed != nil {
		w.closed.keep(k, start, end, acc)
	}
	return w.op.Fired()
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
