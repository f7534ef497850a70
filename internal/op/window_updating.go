package op

import (
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// updating keeps fixed windows that emit every update. They have no panes, so a
// row is the bare accumulator, and its Time is that of the latest record.
type updating[K, WK comparable, V, A any] struct {
	bare[K, WK, V, A]
	edited window[A] // the row in hand
}

func newUpdating[K, WK comparable, V, A any](w *windowOp[K, WK, V, A]) *updating[K, WK, V, A] {
	u := &updating[K, WK, V, A]{bare: newBare(w)}
	if w.WallClock {
		return u
	}
	w.In.Offer(w.op.Task, func(records []task.Record[K, V]) int {
		n := 1
		start, _ := w.Grid.First(records[0].Time)
		if rows := u.windows.Find(start); rows != nil {
			n = len(locate(&w.ahead, rows, records))
		}
		for c := w.op.Cursor(); c.At < n; c.At++ {
			r := &records[c.At]
			u.add(r.Key, r.Value, &r.Meta)
		}
		return n
	})
	return u
}

func (u *updating[K, WK, V, A]) add(k K, v V, m *task.Meta) { u.addToEach(u.addTo, k, v, m) }

func (u *updating[K, WK, V, A]) addTo(start, end int64, k K, v V, m *task.Meta) bool {
	rows := u.windows.Open(start)
	ref, win := rows.Ref(k), &u.edited
	if *win = emptyWindow[A](start, end); ref.Present {
		win.value, win.latest = state.Just(ref.Value), ref.Time
	}
	old := u.previous(k, win)
	if !u.fold(win, k, v, m) {
		ref.Value = win.value.Value
		abandon(rows, ref)
		return false
	}
	ref.Value, ref.Time = win.value.Value, win.latest
	rows.Save(ref)
	u.changed(k, win, old, m)
	return true
}

func (u *updating[K, WK, V, A]) advance(int64) (hold, next int64) {
	return u.closeEach(func(rows *state.Map[K, A], start, end int64) bool {
		if u.closed == nil {
			return dropSegment(u.op, u.windows, start, nil)
		}
		return rows.Drain(func(k K, row state.Row[A]) bool {
			u.closed.keep(k, start, end, row.Value)
			return u.op.Fired()
		})
	})
}
