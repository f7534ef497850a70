package task

import "github.com/millrace-streams/millrace/internal/state"

// A Gate keeps the rows of a backfill from an edge whose consumer has had them.
// All tasks share it, and it changes only before they run.
type Gate struct{ Closed bool }

// source returns the Outlet that the edge's consumer in t subscribes to.
func (e *Edge[K, V]) source(t *Task) *Outlet[K, V] {
	from, gate := e.From.In(t), t.Gates[e]
	if gate == nil {
		return from
	}
	beyond := e.gated.In(t)
	from.Subscribe(func(k K, v V, m *Meta) {
		if !gate.Closed {
			beyond.Emit(k, v, m)
		}
	}, nil)
	return beyond
}

// BeyondGate returns what sends a record to the consumer of an edge that has a
// [Gate], and to no other.
func (e *Edge[K, V]) BeyondGate(t *Task) Emit[K, V] { return e.gated.In(t).Emit }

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
		for _, drain := range o.drains {
			drain()
		}
	}
	if err := t.Flush(); err != nil {
		Abort(err)
	}
}
