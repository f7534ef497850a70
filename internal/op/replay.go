package op

import (
	"iter"
	"slices"

	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// A KeyScan visits the keys that a store has in a Range, in order.
type KeyScan[K comparable] = func(state.Range[K]) iter.Seq[K]

// A History visits a key's rows with their timestamps, oldest first. An absent one
// ends the row before it. m is as for [View.Lookup].
type History[K comparable, V any] = func(k K, m *task.Meta, visit func(state.Maybe[V], int64))

// Replay returns what sends the rows of a table along one of its edges, as the
// changes that would have made them.
func Replay[K comparable, V any](view *task.Slot[View[K, V]]) func(*task.Task, task.Wire) {
	return func(t *task.Task, wire task.Wire) {
		table, emit := view.In(t), wire.(*task.Edge[K, Change[V]]).BeyondGate(t)
		var m task.Meta
		eachKey(t, table.Keys, func(k K) {
			var old state.Maybe[V]
			send := func(row state.Maybe[V], time int64) {
				if m = (task.Meta{Time: time, Watermark: state.MinTime}); row.Present || old.Present {
					emit(k, Change[V]{New: row, Old: old}, &m)
				}
				old = row
			}
			if m = (task.Meta{Time: t.Now}); table.History != nil {
				table.History(k, &m, send)
			} else {
				send(table.Lookup(k, state.End, &m))
			}
		})
	}
}

// eachKey visits the keys of several stores once each. It takes them a page at a
// time, so that the state keeps within its budget.
func eachKey[K comparable](t *task.Task, stores []KeyScan[K], visit func(K)) {
	page := make([]K, 0, task.BatchSize)
	for i, keys := range stores {
		for rest := (state.Range[K]{}); ; rest.Low = state.Past(page[len(page)-1]) {
			page = page[:0]
			keys(rest)(func(k K) bool {
				page = append(page, k)
				return len(page) < cap(page)
			})
			for _, k := range page {
				stopIfCancelled(t.Context)
				t.Beat()
				if !slices.ContainsFunc(stores[:i], func(earlier KeyScan[K]) bool {
					_, has := state.FirstOf(earlier)(state.Range[K]{Low: state.At(k), High: state.At(k)})
					return has
				}) {
					visit(k)
				}
			}
			if t.State.EnforceBudget(); len(page) < cap(page) {
				break
			}
		}
	}
}

// versionsOf returns the History of a versioned store.
func versionsOf[K comparable, V any](rows *state.Versioned[K, V]) History[K, V] {
	return func(k K, _ *task.Meta, visit func(state.Maybe[V], int64)) {
		ends := state.End
		for _, v := range slices.Collect(rows.Versions(k, state.MinTime, state.End, false)) {
			if ends < v.From {
				visit(state.Maybe[V]{}, ends)
			}
			visit(state.Just(v.Value), v.From)
			ends = v.To
		}
		if ends != state.End {
			visit(state.Maybe[V]{}, ends)
		}
	}
}
