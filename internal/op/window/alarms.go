package window

import (
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// alarms are the panes that wait for the wall clock. A nil *alarms has none.
type alarms struct {
	queue *state.Queue[struct{}] // by alarm, place and key
	load  loadAt
	fire  func(k types.Ptr, place int64)
}

// A loadAt readies the rows of some keys, most of which are wanted for the window with a place.
type loadAt = func(place int64, keys types.Column, rows types.Selection)

// openAlarms adds the alarms if a trigger needs them. edit must let its argument
// change the stored window of a key and place, if there is one.
func (w *operator) openAlarms(load loadAt, edit func(k types.Ptr, place int64, change func(types.Ptr, *window))) {
	if !w.triggered() {
		return
	}
	fire := func(k types.Ptr, win *window) {
		timing, _ := w.phase(win)
		w.fire(k, win, timing)
	}
	w.alarms = &alarms{
		queue: state.NewKeyQueue(w.op.State, w.Spec.Name+"/alarms", state.Order{Time: true, Seq: true, Key: w.Spec.Key}, "alarms"),
		load:  load,
		fire:  func(k types.Ptr, place int64) { edit(k, place, fire) },
	}
}

func (a *alarms) set(k types.Ptr, place, alarm int64) {
	if alarm != state.End {
		a.queue.Put(state.SortKey{Time: alarm, Seq: place, Key: k}, struct{}{})
	}
}

func (a *alarms) clear(k types.Ptr, place, alarm int64) {
	if alarm != state.End {
		a.queue.Delete(state.SortKey{Time: alarm, Seq: place, Key: k})
	}
}

// fireDue fires the panes that are due, and asks for a run when the next one is.
func (a *alarms) fireDue(o *task.Op) {
	for a != nil {
		at, _, ok := a.queue.First()
		if !ok {
			return
		}
		if at.Time > o.Now {
			o.SetAlarm(at.Time)
			return
		}
		a.queue.LoadAhead(o.Now+1, func(keys types.Column, rows types.Selection) { a.load(at.Seq, keys, rows) })
		a.queue.Delete(at)
		if a.fire(at.Key, at.Seq); o.Fired() {
			return
		}
	}
}
