package millrace

import (
	"github.com/millrace-streams/millrace/internal/op"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// Filter returns the table of the rows for which keep is true. A row that stops
// passing is deleted. A versioned table emits a delete for every update that
// does not pass, since each may end a version.
//
// The result has no store, so keep is called again for lookups and old rows, and
// must give the same answer each time.
func (t Table[K, V]) Filter(keep func(K, V) bool, options ...Option) Table[K, V] {
	s := newStep(t.flow.graph, "Filter", options)
	s.need(keep != nil, "the test")
	kept := derive(s, t, &op.Derivation[K, V, V]{Quiet: !t.versioned, Row: func(k K, v V) (row state.Maybe[V]) {
		if keep(k, v) {
			return state.Just(v)
		}
		return row
	}})
	kept.wantOld()
	return kept.WithCodec(t.codec)
}

// MapTable gives each row a new value. Deletes are passed on without a call of
// f. As with [Table.Filter], f is called again for lookups and old rows.
func MapTable[K comparable, V, W any](t Table[K, V], f func(K, V) W, options ...Option) Table[K, W] {
	s := newStep(t.flow.graph, "MapTable", options)
	s.need(f != nil, "the mapping")
	return derive(s, t, &op.Derivation[K, V, W]{Row: func(k K, v V) state.Maybe[W] { return state.Just(f(k, v)) }})
}

// derive adds s as a table that is looked up through t, and versioned if t is.
func derive[K comparable, V, W any](s *step, t Table[K, V], d *op.Derivation[K, V, W]) Table[K, W] {
	s.Versioned = t.versioned
	derived := Table[K, W]{storeOwners: t.storeOwners, versioned: t.versioned, history: t.history, wantOld: func() {
		d.WantsOld = true
		t.wantOld()
	}}
	if t.view != nil {
		derived.view = new(task.Slot[op.View[K, W]])
	}
	if t.replayable() {
		s.Replay = op.Replay(derived.view)
	}
	all := new(task.Port[K, op.Change[W]])
	if d.Quiet {
		derived.unfiltered = all
	}
	derived.flow = pipe(s, t.flow, func(o *task.Op, out *task.Outlet[K, op.Change[W]]) task.Emit[K, op.Change[V]] {
		if t.view != nil {
			*derived.view.In(o.Task) = d.View(o, t.view.In(o.Task))
		}
		return d.Build(o, out, all.In(o.Task))
	})
	return derived
}
