package window

import (
	"github.com/millrace-streams/millrace/internal/op/table"
	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// A Trigger emits a pane after Count new records, or Delay milliseconds of wall
// clock after the first of them. A field that is zero does not apply.
type Trigger struct{ Count, Delay int64 }

// A PaneMode says how a pane relates to the one before.
type PaneMode int

// The modes of panes.
const (
	Accumulating PaneMode = iota
	Discarding
	Retracting
)

// Timing says when a pane was emitted, relative to its window being complete.
type Timing int

// The timings of panes.
const (
	Early Timing = iota
	OnTime
	Late
)

// A Pane is one of a window's results.
type Pane struct {
	Value            types.Ptr // a box that nothing changes
	Timing           Timing
	Index            int64
	Last, Retraction bool
}

// complete returns the watermark at which win's on-time result is due.
func (w *operator) complete(win *window) int64 { return win.end + w.completionDelay() }

func (w *operator) stamp(win *window) int64 {
	switch {
	case w.Stamp == StampEarliest:
		return win.earliest
	case w.Stamp == StampLatest || w.EveryUpdate:
		return win.latest
	case w.onGrid():
		return win.end - 1
	}
	return win.end
}

// stampAt returns the timestamp of one of win's panes. The output watermark cannot
// wait for a session that old records extend backwards, so the timestamp is raised to it.
func (w *operator) stampAt(win *window, timing Timing) int64 {
	if w.Merges() && timing != Late {
		return w.op.OnTime(w.stamp(win))
	}
	return w.stamp(win)
}

// fold adds a record to win, and reports whether that succeeded. The caller must
// store win either way, since a failure can replace its value with a copy.
func (w *operator) fold(win *window, k, v types.Ptr, m *task.Meta) bool {
	var err error
	if win.value, err = w.apply(k, table.Slot{Start: w.place(win)}, win.value, v); err != nil {
		w.failFold(err, win, k, v, m)
		return false
	}
	w.count(win, m)
	return true
}

// count notes a record that has been added to win's value.
func (w *operator) count(win *window, m *task.Meta) {
	win.earliest, win.latest = min(win.earliest, m.Time), max(win.latest, m.Time)
	win.count++
	if w.triggered() {
		if win.panes == nil {
			win.panes = &paneState{alarm: state.End}
		}
		win.panes.fresh++
	}
}

// apply adds v to a boxed accumulator, which may be absent, and returns the box.
func (w *operator) apply(k types.Ptr, at table.Slot, acc, v types.Ptr) (types.Ptr, error) {
	if acc != nil {
		return acc, w.Fold.Apply(k, at, acc, true, v)
	}
	acc = w.boxes.New()
	if err := w.Fold.Apply(k, at, acc, false, v); err != nil {
		return nil, err
	}
	return acc, nil
}

// failFold reports a record that could not be added to win. The record cache must not
// keep the value that the failed call has changed.
func (w *operator) failFold(err error, win *window, k, v types.Ptr, m *task.Meta) {
	if held := w.updates.held(k, win); held != nil && win.value != nil {
		w.Spec.Value.Copy(held, win.value)
	}
	w.op.Fail(err, w.Fold.In, k, v, m)
}

// changed follows new records in win, which the caller then stores. It emits
// what that calls for at once. old is the result of [operator.previous].
func (w *operator) changed(k types.Ptr, win *window, old types.Ptr, m *task.Meta) {
	if win.value != nil && w.notifier.Watched(k) {
		w.notifier.Changed(queryable.Row{Value: w.Spec.Value.Any(win.value), Start: win.start, End: win.end})
	}
	if w.EveryUpdate {
		if w.emitUpdate(k, win, win.value, old, m); w.updates != nil {
			// No sooner, since the cache may hold the values of sessions that have been merged.
			w.updates.cache.Enforce()
		}
		return
	}
	p := win.panes
	if p == nil {
		return
	}
	switch timing, trigger := w.phase(win); {
	case trigger.Count > 0 && p.fresh >= trigger.Count:
		w.fire(k, win, timing)
	case trigger.Delay > 0 && p.alarm == state.End:
		p.alarm = w.op.Now + trigger.Delay
		w.alarms.set(k, w.place(win), p.alarm)
	}
}

func (w *operator) phase(win *window) (Timing, Trigger) {
	if *w.watermark < w.complete(win) {
		return Early, w.Early
	}
	return Late, w.Late
}

// emitDue emits what is due when the watermark, coming from before, passes time.
// It reports whether win has closed, after which nothing may change its value.
func (w *operator) emitDue(k types.Ptr, win *window, before, time int64) (closed bool) {
	complete := w.complete(win)
	closed = complete+w.Lateness <= time
	switch {
	case w.EveryUpdate || win.hidden || win.count == 0:
	case win.panes == nil:
		if closed {
			w.emitFinal(k, win.start, win.end, win.value, w.stampAt(win, OnTime))
		}
	case complete == time && complete > before:
		w.fire(k, win, OnTime)
	case closed && win.panes.fresh > 0:
		w.fire(k, win, Late)
	}
	if closed && w.closed != nil && win.value != nil && !win.hidden {
		w.closed.keep(k, win.start, win.end, win.value)
	}
	return closed
}

// fire emits a pane of win, in place of those that it has shown.
func (w *operator) fire(k types.Ptr, win *window, timing Timing) {
	p := win.panes
	w.alarms.clear(k, w.place(win), p.alarm)
	p.alarm, p.fresh = state.End, 0
	if win.value == nil {
		return
	}
	var old types.Ptr
	for _, s := range p.shown {
		if s.start == win.start && s.end == win.end {
			old = s.value
		}
		w.withdraw(k, win, s)
	}

	pane := Pane{Value: win.value, Timing: timing, Index: p.index, Last: w.complete(win)+w.Lateness <= *w.watermark}
	if w.Mode == Discarding {
		w.members.release(k, win.value)
		win.value = nil
	} else {
		pane.Value = w.Spec.Snapshot(pane.Value)
	}
	key, m := w.windowed(k, win.start, win.end), w.stamped(w.stampAt(win, timing))
	clear(p.shown)
	p.shown = append(p.shown[:0], shownPane{win.start, win.end, m.Time, p.index, timing, pane.Value})
	p.index++
	w.emitChange(key, task.Change{New: pane.Value, Old: old}, m)
	w.emitPane(key, pane, m)
}

// withdraw takes back a pane that win has shown. Its row is deleted unless it is win's own.
func (w *operator) withdraw(k types.Ptr, win *window, s shownPane) {
	key, m := w.windowed(k, s.start, s.end), w.stamped(s.time)
	if s.start != win.start || s.end != win.end {
		w.emitChange(key, task.Change{Old: s.value}, m)
	}
	if w.Mode == Retracting {
		w.emitPane(key, Pane{Value: s.value, Timing: s.timing, Index: s.index, Retraction: true}, m)
	}
}
