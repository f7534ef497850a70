package task

import (
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/types"
)

// A Gate keeps the rows of a backfill from an edge whose consumer has had them.
// All tasks share it, and it changes only before they run.
type Gate struct{ Closed bool }

// source returns the Outlet that the Wire's consumer in t subscribes to.
func (w *Wire) source(t *Task) *Outlet {
	from, gate := w.From.in(t), t.Gates[w]
	if gate == nil {
		return from
	}
	beyond := w.BeyondGate(t)
	beyond.buffer, beyond.limit = NewBuffer(w.From.Shape), 1
	from.subscribe(nil, func(b *Batch, rows types.Selection) {
		if !gate.Closed {
			beyond.deliver(b, rows)
		}
	})
	return beyond
}

// BeyondGate returns what sends records to the consumer of a Wire that has a [Gate],
// and to no other. It holds none back.
func (w *Wire) BeyondGate(t *Task) *Outlet { return w.gated.In(t) }

// Backfill does work in a task that has not run yet. Unlike [Task.Run] it moves
// no watermark or clock and fires nothing, since saved rows come in the order of
// their keys. It aborts at an error.
func (t *Task) Backfill(now int64, work func()) {
	if t.Pace != nil { // Its runtime watches for a function that never returns.
		t.Busy(now)
		defer t.Busy(state.End)
	}
	t.Now, t.Horizon = now, state.MinTime
	work()
	t.State.EnforceBudget()
}

// DrainBackfill sends on all that the task keeps outside its stores. It is work
// for [Task.Backfill].
func (t *Task) DrainBackfill() {
	for _, o := range t.ops {
		o.drain()
	}
	if err := t.Flush(); err != nil {
		Abort(err)
	}
}
