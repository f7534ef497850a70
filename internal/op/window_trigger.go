package op

import (
	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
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
type Pane[A any] struct {
	Value            A
	Timing           Timing
	Index            int64
	Last, Retraction bool
}

// complete returns the watermark at which win's on-time result is due.
func (w *windowOp[K, WK, V, A]) complete(win *window[A]) int64 { return win.end + w.completionDelay() }

func (w *windowOp[K, WK, V, A]) stamp(win *window[A]) int64 {
	switch {
	case w.Stamp == StampEarliest:
		return win.earliest
	case w.Stamp == StampLatest || w.EveryUpdate:
		return win.latest
	case w.Kind == Fixed:
		return win.end - 1
	}
	return win.end
}

// stampAt returns the timestamp of one of win's panes. The output watermark cannot
// wait for a session that old records extend backwards, so the timestamp is raised to it.
func (w *windowOp[K, WK, V, A]) stampAt(win *window[A], timing Timing) int64 {
	if w.Kind == Sessions && timing != Late {
		return w.op.OnTime(w.stamp(win))
	}
	return w.stamp(win)
}

// fold adds a record to win, and reports whether that succeeded. The caller must
// store win either way, since a failure can replace its value with a copy.
func (w *windowOp[K, WK, V, A]) fold(win *window[A], k K, v V, m *task.Meta) bool {
	acc, err := w.Fold.Apply(k, slot{start: win.start}, win.value.Value, win.value.Present, v)
	if err != nil {
		win.value.Value = acc
		w.updates.replace(span[K]{k, win.start, win.end}, acc)
		task.Fail(w.op, err, k, v, m)
		return false
	}
	win.value = state.Just(acc)
	win.earliest, win.latest = min(win.earliest, m.Time), max(win.latest, m.Time)
	win.count++
	if w.triggered() {
		if win.panes == nil {
			win.panes = &paneState[A]{alarm: state.End}
		}
		win.panes.fresh++
	}
	return true
}

// changed follows new records in win, which the caller then stores. It emits
// what that calls for at once. old is the result of [windowOp.previous].
func (w *windowOp[K, WK, V, A]) changed(k K, win *window[A], old state.Maybe[A], m *task.Meta) {
	if w.notifier.On && win.value.Present && w.notifier.Watched(k) {
		w.notifier.Changed(queryable.Row{Value: win.value.Value, Start: win.start, End: win.end})
	}
	if w.EveryUpdate {
		w.emitUpdate(k, win, win.value, old, m)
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
		w.alarms.set(k, win.start, p.alarm)
	}
}

func (w *windowOp[K, WK, V, A]) phase(win *window[A]) (Timing, Trigger) {
	if *w.watermark < w.complete(win) {
		return Early, w.Early
	}
	return Late, w.Late
}

// emitDue emits what is due when the watermark, coming from before, passes time.
// It reports whether win has closed, after which nothing may change its value.
func (w *windowOp[K, WK, V, A]) emitDue(k K, win *window[A], before, time int64) (closed bool) {
	complete := w.complete(win)
	closed = complete+w.Lateness <= time
	switch {
	case w.EveryUpdate || win.hidden || win.count == 0:
	case win.panes == nil:
		if closed {
			w.emitFinal(k, win.start, win.end, win.value.Value, w.stampAt(win, OnTime))
		}
	case complete == time && complete > before:
		w.fire(k, win, OnTime)
	case closed && win.panes.fresh > 0:
		w.fire(k, win, Late)
	}
	if closed && w.closed != nil && win.value.Present && !win.hidden {
		w.closed.keep(k, win.start, win.end, win.value.Value)
	}
	return closed
}

// fire emits a pane of win, in place of those that it has shown.
func (w *windowOp[K, WK, V, A]) fire(k K, win *window[A], timing Timing) {
	p := win.panes
	w.alarms.clear(k, win.start, p.alarm)
	p.alarm, p.fresh = state.End, 0
	if !win.value.Present {
		return
	}
	var old state.Maybe[A]
	for _, s := range p.shown {
		key, m := w.Key(k, s.start, s.end), w.stamped(s.time)
		if s.start == win.start && s.end == win.end {
			old = state.Just(s.value)
		} else {
			w.Out.Emit(key, Change[A]{Old: state.Just(s.value)}, m)
		}
		if w.Mode == Retracting {
			w.Panes.Emit(key, Pane[A]{Value: s.value, Timing: s.timing, Index: s.index, Retraction: true}, m)
		}
	}

	pane := Pane[A]{Value: win.value.Value, Timing: timing, Index: p.index, Last: w.complete(win)+w.Lateness <= *w.watermark}
	if w.Mode == Discarding {
		win.value = state.Maybe[A]{}
	} else {
		pane.Value = w.Spec.Copy(pane.Value)
	}
	key, m := w.Key(k, win.start, win.end), w.stamped(w.stampAt(win, timing))
	clear(p.shown)
	p.shown = append(p.shown[:0], shownPane[A]{win.start, win.end, m.Time, p.index, timing, pane.Value})
	p.index++
	w.Out.Emit(key, Change[A]{New: state.Just(pane.Value), Old: old}, m)
	w.Panes.Emit(key, pane, m)
}

// alarms are the panes that wait for the wall clock. A nil *alarms has none.
type alarms[K comparable] struct {
	queue *state.Queue[state.Timed[state.Timed[K]], struct{}] // by alarm, start and key
	fire  func(k K, start int64)
}

// openAlarms adds the alarms if a trigger needs them. edit must let its argument
// change the stored window of a key and start, if there is one.
func (w *windowOp[K, WK, V, A]) openAlarms(edit func(k K, start int64, change func(K, *window[A]))) {
	if !w.triggered() {
		return
	}
	fire := func(k K, win *window[A]) {
		timing, _ := w.phase(win)
		w.fire(k, win, timing)
	}
	w.alarms = &alarms[K]{
		queue: state.NewQueue(w.op.State, state.Schema[state.Timed[state.Timed[K]], struct{}]{
			Name: w.Spec.Name + "/alarms", Order: state.TimedOrder(state.TimedOrder(w.Spec.Order)), Codec: state.Nothing{},
		}, "alarms"),
		fire: func(k K, start int64) { edit(k, start, fire) },
	}
}

func alarmKey[K comparable](k K, start, alarm int64) state.Timed[state.Timed[K]] {
	return state.Timed[state.Timed[K]]{Time: alarm, Tie: state.Timed[K]{Time: start, Tie: k}}
}

func (a *alarms[K]) set(k K, start, alarm int64) {
	if alarm != state.End {
		a.queue.Put(alarmKey(k, start, alarm), struct{}{})
	}
}

func (a *alarms[K]) clear(k K, start, alarm int64) {
	if alarm != state.End {
		a.queue.Delete(alarmKey(k, start, alarm))
	}
}

// fireDue fires the panes that are due, and asks for a run when the next one is.
func (a *alarms[K]) fireDue(o *task.Op) {
	for a != nil {
		at, _, ok := a.queue.First()
		if !ok {
			return
		}
		if at.Time > o.Now {
			o.SetAlarm(at.Time)
			return
		}
		a.queue.Delete(at)
		if a.fire(at.Tie.Tie, at.Tie.Time); o.Fired() {
			return
		}
	}
}
