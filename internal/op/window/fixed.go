package window

import (
	"slices"

	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// fixed keeps a row for each key in each window of a grid. It serves the windows
// that have panes, and those that overlap and cannot be merged.
type fixed struct {
	*operator
	windows *state.Segments // by start

	// completeAll has stopped in these rows. A restart forgets that, which only costs time.
	stoppedIn *state.Map
	stoppedAt types.Ptr
}

func newFixed(w *operator) *fixed {
	f := &fixed{operator: w, windows: w.windowSegments()}
	load := func(start int64, keys types.Column, rows types.Selection) {
		if segment := f.windows.Find(start); segment != nil {
			segment.Load(keys, rows)
		}
	}
	w.openAlarms(load, func(k types.Ptr, start int64, change func(types.Ptr, *window)) {
		if rows := f.windows.Find(start); rows != nil {
			if ref := rows.Ref(k); ref.Present {
				change(k, types.As[window](ref.Value))
				rows.Save(ref)
			} else {
				rows.Release(ref)
			}
		}
	})
	return f
}

func (f *fixed) input() task.Consumer { return f.eachWindow(f.windows, f.add) }

// eachWindow returns the Consumer that calls add for each open window of a record, with
// that window's segment, until one fails.
func (w *operator) eachWindow(windows *state.Segments, add func(rows *state.Map, start, end int64, k, v types.Ptr, m *task.Meta) bool) task.Consumer {
	each := task.EachRecord(func(k, v types.Ptr, m *task.Meta) {
		start, end := w.Grid.First(max(m.Time, w.cutoff(m)))
		if start > m.Time {
			w.refuse(k, v, m)
			return
		}
		for add(windows.Open(start), start, end, k, v, m) && w.Grid.overlaps() && start+w.Grid.Advance <= m.Time {
			start, end = start+w.Grid.Advance, end+w.Grid.Advance
		}
	})
	return func(b *task.Batch, rows types.Selection) {
		// Most records of a batch are in the first one's windows, or else in the last one's.
		first := w.Grid.sliceOf(b.Meta[rows[0]].Time)
		n := len(rows)
		if last := b.Meta[rows[n-1]].Time; !first.has(last) {
			n = slices.IndexFunc(rows, func(i int32) bool { return !first.has(b.Meta[i].Time) })
			w.loadWindows(windows, last, b.Keys, rows[n:])
		}
		w.loadWindows(windows, first.from, b.Keys, rows[:n])
		each(b, rows)
	}
}

// loadWindows readies the rows of some keys in the windows that hold a time.
func (w *operator) loadWindows(windows *state.Segments, time int64, keys types.Column, rows types.Selection) {
	const few = 8 // Fewer gain less than a look at each window costs.
	if len(rows) < few {
		return
	}
	for from := state.AtTime(w.Earliest(time)); ; {
		start, segment, ok := windows.Seek(from, false)
		if !ok || start > time {
			return
		}
		from = state.PastTime(start)
		segment.Load(keys, rows)
		w.updates.load(keys, rows, start, w.Grid.end(start))
	}
}

func (f *fixed) add(rows *state.Map, start, end int64, k, v types.Ptr, m *task.Meta) bool {
	ref := rows.Ref(k)
	win := types.As[window](ref.Value)
	if !ref.Present {
		*win = emptyWindow(start, end)
	}
	if !f.fold(win, k, v, m) {
		rows.Abandon(ref)
		return false
	}
	rows.Save(ref)
	f.changed(k, win, nil, m)
	return true
}

func (f *fixed) advance(before int64) (hold, next int64) {
	for passed := before; ; *f.firedTo = passed {
		// Take the next window to be complete or to close, whichever comes first.
		start, rows, ok := f.windows.Seek(state.Bound{}, false)
		if !ok {
			return f.gridHold(), state.End
		}
		due := f.Grid.end(start) + f.Lateness
		if f.triggered() {
			if s, r, ok := f.windows.Seek(state.AtTime(f.Earliest(passed)), false); ok && f.Grid.end(s) < due {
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
		if !rows.Drain(func(k types.Ptr, row state.Row) bool {
			f.emitDue(k, types.As[window](row.Value), before, due)
			return f.op.Fired()
		}) {
			return f.gridHold(), due
		}
		f.windows.Drop(start)
	}
}

// completeAll emits the on-time panes of a window that stays open, and reports
// whether it has got through its rows.
func (f *fixed) completeAll(rows *state.Map, before, due int64) bool {
	var rest state.Range
	if rows == f.stoppedIn {
		rest.Low, f.stoppedIn = state.PastKey(f.stoppedAt), nil
	}
	for k, row := range rows.Scan(rest) {
		win := types.As[window](row.Value)
		if p := win.panes; p == nil || len(p.shown) == 0 || p.shown[0].timing == Early {
			f.emitDue(k, win, before, due)
			rows.Put(k, row.Value, 0)
		}
		if f.op.Fired() {
			f.stoppedIn, f.stoppedAt = rows, k
			return false
		}
	}
	return true
}

func (f *fixed) each(visit visitor) {
	for _, rows := range f.windows.Scan(state.Range{}) {
		for k, row := range rows.All() {
			show(k, types.As[window](row.Value), visit)
		}
	}
}
