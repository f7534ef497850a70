package op

import (
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// fixed keeps a row for each key in each window of a grid. It serves the windows
// that have panes, and those that overlap and cannot be merged.
type fixed[K, WK comparable, V, A any] struct {
	*windowOp[K, WK, V, A]
	windows *state.Segments[K, window[A]] // by start

	// completeAll has stopped in these rows. A restart forgets that, which only costs time.
	stoppedIn *state.Map[K, window[A]]
	stoppedAt K
}

func newFixed[K, WK comparable, V, A any](w *windowOp[K, WK, V, A]) *fixed[K, WK, V, A] {
	f := &fixed[K, WK, V, A]{windowOp: w, windows: state.NewSegments(w.op.State, windowSchema(&w.Spec, w.Spec.Order), w.describe())}
	w.openAlarms(func(k K, start int64, change func(K, *window[A])) {
		if rows := f.windows.Find(start); rows != nil {
			if row := rows.Get(k); row.Present {
				change(k, &row.Value)
				rows.Put(k, row.Value, 0)
			}
		}
	})
	return f
}

func (f *fixed[K, WK, V, A]) add(k K, v V, m *task.Meta) { f.addToEach(f.addTo, k, v, m) }

// addToEach calls addTo for each open window of a record, until one fails.
func (w *windowOp[K, WK, V, A]) addToEach(addTo func(start, end int64, k K, v V, m *task.Meta) bool, k K, v V, m *task.Meta) {
	start, end := w.Grid.First(max(m.Time, w.cutoff(m)))
	if start > m.Time {
		w.refuse(k, v, m)
		return
	}
	for addTo(start, end, k, v, m) && w.Grid.overlaps() && start+w.Grid.Advance <= m.Time {
		start, end = start+w.Grid.Advance, end+w.Grid.Advance
	}
}

func (f *fixed[K, WK, V, A]) addTo(start, end int64, k K, v V, m *task.Meta) bool {
	rows := f.windows.Open(start)
	row := rows.Get(k)
	win := &row.Value
	if !row.Present {
		*win = emptyWindow[A](start, end)
	}
	ok := f.fold(win, k, v, m)
	if ok {
		f.changed(k, win, state.Maybe[A]{}, m)
	}
	if ok || row.Present {
		rows.Put(k, *win, 0)
	}
	return ok
}

func (f *fixed[K, WK, V, A]) advance(before int64) (hold, next int64) {
	for passed := before; ; *f.firedTo = passed {
		// Take the next window to be complete or to close, whichever comes first.
		start, rows, ok := f.windows.Seek(state.Bound[int64]{}, false)
		if !ok {
			return f.gridHold(), state.End
		}
		due := f.Grid.end(start) + f.Lateness
		if f.triggered() {
			if s, r, ok := f.windows.Seek(state.At(f.Earliest(passed)), false); ok && f.Grid.end(s) < due {
				start, rows, due = s, r, f.Grid.end(s)
			}
		}
		if due > *f.watermark {
			return f.gridHold(), due
		}
		end := f.Grid.end(start)
		if passed = max(passed, end); due < end+f.Lateness {
			if !f.completeAll(rows, before, due) {
				return f.gridHold(), due
			}
			continue
		}
		if !rows.Drain(func(k K, row state.Row[window[A]]) bool {
			f.emitDue(k, &row.Value, before, due)
			return f.op.Fired()
		}) {
			return f.gridHold(), due
		}
		f.windows.Drop(start)
	}
}

// completeAll emits the on-time panes of a window that stays open, and reports
// whether it has got through its rows.
func (f *fixed[K, WK, V, A]) completeAll(rows *state.Map[K, window[A]], before, due int64) bool {
	var rest state.Range[K]
	if rows == f.stoppedIn {
		rest.Low, f.stoppedIn = state.Past(f.stoppedAt), nil
	}
	for k, row := range rows.Scan(rest) {
		if p := row.Value.panes; p == nil || len(p.shown) == 0 || p.shown[0].timing == Early {
			f.emitDue(k, &row.Value, before, due)
			rows.Put(k, row.Value, 0)
		}
		if f.op.Fired() {
			f.stoppedIn, f.stoppedAt = rows, k
			return false
		}
	}
	return true
}

func (f *fixed[K, WK, V, A]) each(visit func(K, int64, int64, A)) {
	for _, rows := range f.windows.Scan(state.Range[int64]{}) {
		for k, row := range rows.All() {
			show(k, &row.Value, visit)
		}
	}
}
