package window

import (
	"cmp"
	"slices"

	"github.com/millrace-streams/millrace/internal/op/table"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// times is a set of keys with a time each, earliest first.
type times struct {
	*state.Queue[struct{}]
	boxes *types.Pool // of its keys
}

func newTimes(w *operator, part string) times {
	key, boxes := w.Spec.Key.Pooled()
	return times{state.NewKeyQueue(w.op.State, w.Spec.Name+"/"+part, state.Order{Time: true, Key: key}, "window "+part), boxes}
}

// add and remove do nothing to the zero times.
func (t times) add(k types.Ptr, time int64) {
	if t.Queue != nil {
		t.Put(state.SortKey{Time: time, Key: k}, struct{}{})
	}
}

func (t times) remove(k types.Ptr, time int64) {
	if t.Queue == nil {
		return
	}
	// The caller may have k from first, and go on using it.
	if stored := t.Remove(state.SortKey{Time: time, Key: k}); stored != k {
		t.boxes.Free(stored)
	}
}

// first returns the earliest time and its key, or [state.End].
func (t times) first() (k types.Ptr, time int64) {
	if t.Queue != nil {
		if at, _, ok := t.First(); ok {
			return at.Key, at.Time
		}
	}
	return nil, state.End
}

// series keeps windows whose bounds each key's records decide.
//
// A key has a timer no later than the first time that one of its windows is due,
// and each timer sets the next. So a window that grows needs no new one.
type series struct {
	*operator
	windows *state.Series[window] // by place
	timers  times
}

func newSeries(w *operator, kind string) series {
	windows := state.NewSeries(w.op.State, w.Spec.Key, w.windowRows(""), kind)
	w.openAlarms(func(_ int64, keys types.Column, rows types.Selection) { windows.Load(keys, rows) }, func(k types.Ptr, start int64, change func(types.Ptr, *window)) {
		rows := windows.Open(k)
		if win, ok := rows.Get(state.ByTime(start)); ok {
			change(k, &win)
			rows.Put(state.ByTime(start), win)
		}
	})
	return series{w, windows, newTimes(w, "timers")}
}

// due returns the first time after passed at which win is complete or closes.
func (s *series) due(win *window, passed int64) int64 {
	complete := s.complete(win)
	if complete > passed && !s.EveryUpdate {
		return complete
	}
	return complete + s.Lateness
}

// runTimers calls fire for the timers that are due, and returns the time of the next.
// load readies the rows of keys for fire, which returns the time of the key's next timer.
func (s *series) runTimers(fire func(k types.Ptr, time int64) (next int64), load func(types.Column, types.Selection)) int64 {
	for {
		k, time := s.timers.first()
		if time == state.End || time > *s.watermark {
			return time
		}
		s.timers.LoadAhead(state.Add(*s.watermark, 1), load)
		stored := s.timers.Remove(state.SortKey{Time: time, Key: k})
		if next := fire(k, time); next != state.End {
			s.timers.add(k, next)
		}
		if s.timers.boxes.Free(stored); s.op.Fired() {
			return time
		}
	}
}

// fireWindows is runTimers for rows that are whole windows. closed gets each window that
// closes, and must take it out of use.
func (s *series) fireWindows(before int64, closed func(types.Ptr, *state.Sorted[window], window)) int64 {
	return s.runTimers(func(k types.Ptr, time int64) int64 {
		rows, next := s.windows.Open(k), state.End
		for start, win, ok := rows.First(); ok; start, win, ok = rows.Seek(state.Past(start), false) {
			if s.emitDue(k, &win, before, time) {
				closed(k, rows, win)
				continue
			}
			complete := s.complete(&win)
			changed := complete == time && win.panes != nil
			if s.Awaited && win.panes != nil {
				shown := len(win.panes.shown)
				next = min(next, s.withdrawOutgrown(k, &win, time))
				changed = changed || len(win.panes.shown) < shown
			}
			if changed {
				rows.Put(start, win)
			}
			passed := max(before, time)
			if next = min(next, s.due(&win, passed)); complete > passed || !s.triggered() {
				break
			}
		}
		return next
	}, s.windows.Load)
}

// withdrawOutgrown takes back the panes whose bounds a session has left behind, when windows
// with those bounds would close. They would pass for final results downstream if they waited
// for the session's next pane. It returns when the next of them is due.
func (s *series) withdrawOutgrown(k types.Ptr, win *window, time int64) (next int64) {
	next = state.End
	win.panes.shown = slices.DeleteFunc(win.panes.shown, func(pane shownPane) bool {
		closes := pane.end + s.Linger()
		if closes > time {
			next = min(next, closes)
			return false
		}
		s.withdraw(k, win, pane)
		return true
	})
	return next
}

// inherit gives a new window the records of one that it starts as a copy of.
func (s *series) inherit(win, from *window) {
	if from.count == 0 {
		return
	}
	win.earliest, win.latest, win.count = from.earliest, from.latest, from.count
	value := cmp.Or(from.value, s.Spec.Value.Zero())
	if from.panes != nil {
		win.panes = &paneState{fresh: win.count, alarm: state.End}
		if whole := from.panes.whole; whole != nil {
			value, win.panes.whole = whole, s.Spec.Snapshot(whole)
		}
	}
	win.value = s.Spec.Copy(s.boxes.New(), value)
}

// foldWhole keeps the value that new windows inherit when panes discard.
func (s *series) foldWhole(win *window, k, v types.Ptr, m *task.Meta) bool {
	if s.Mode != Discarding || win.panes == nil {
		return true
	}
	var err error
	if win.panes.whole, err = s.apply(k, table.Slot{Start: s.place(win), Whole: true}, win.panes.whole, v); err != nil {
		s.op.Fail(err, s.Fold.In, k, v, m)
	}
	return err == nil
}

func (s *series) each(visit visitor) {
	for k := range s.windows.Keys(state.Range{}) {
		for _, win := range s.windows.Read(k).Scan(state.Range{}) {
			show(k, &win, visit)
		}
	}
}
