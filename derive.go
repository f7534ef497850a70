package millrace

import (
	"github.com/millrace-streams/millrace/internal/op/table"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
	"github.com/millrace-streams/millrace/internal/udf"
)

// Filter returns the table of the rows for which keep is true. A row that stops
// passing is deleted. A versioned table emits a delete for every update that
// does not pass, since each may end a version.
//
// The result has no store, so keep is called again for lookups and old rows, and
// must give the same answer each time.
func (t Table[K, V]) Filter(keep func(K, V) bool, options ...Option) Table[K, V] {
	return Table[K, V]{rel: t.rel.filter(udf.Of2(keep), options)}
}

// MapTable gives each row a new value. Deletes are passed on without a call of
// f. As with [Table.Filter], f is called again for lookups and old rows.
func MapTable[K comparable, V, W any](t Table[K, V], f func(K, V) W, options ...Option) Table[K, W] {
	return Table[K, W]{rel: t.rel.mapRows(types.Of[W](), udf.Of2(f), options)}
}

func (t relation) filter(keep udf.Func2, options []Option) relation {
	s := newStep(t.graph, "Filter", options)
	s.need(keep != nil, "the test")
	kept := s.derive(t, &table.Derivation{In: t.shape(), Out: t.shape().Value, Keep: keep, Quiet: !t.versioned})
	kept.wantOld()
	kept.codec = t.codec
	return kept
}

func (t relation) mapRows(result *types.Type, f udf.Func2, options []Option) relation {
	s := newStep(t.graph, "MapTable", options)
	s.need(f != nil, "the mapping")
	return s.derive(t, &table.Derivation{In: t.shape(), Out: result, Map: f})
}

// derive adds s as a table that is looked up through t, and versioned if t is.
func (s *step) derive(t relation, d *table.Derivation) relation {
	s.Versioned = t.versioned
	derived := relation{storeOwners: t.storeOwners, versioned: t.versioned, history: t.history, wantOld: func() {
		d.WantsOld = true
		t.wantOld()
	}}
	if t.view != nil {
		derived.view = new(task.Slot[table.View])
	}
	if t.replayable() {
		s.Replay = table.Replay(derived.view)
	}
	all := &task.Port{Shape: changesOf(d.In.Key, d.Out)}
	if d.Quiet {
		derived.unfiltered = all
	}
	derived.flow = s.pipe(t.flow, all.Shape, func(o *task.Op, out *task.Outlet) task.Consumer {
		if t.view != nil {
			*derived.view.In(o.Task) = d.View(o, t.view.In(o.Task))
		}
		return d.Build(o, out, o.Outlet(all))
	})
	return derived
}
