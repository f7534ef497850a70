package millrace

import (
	"github.com/millrace-streams/millrace/internal/op/table"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
	"github.com/millrace-streams/millrace/internal/udf"
)

// Groups are the rows of a table, sorted into groups by [GroupBy] to be
// aggregated. When a row changes, its old value is removed from its old group
// and its new value is added to its new one. A group that empties keeps its row,
// unless the store has DeleteEmpty.
type Groups[K comparable, V any] struct {
	_    typed[K, V]
	flow flow
}

// GroupBy puts each row of a table in a group, with the value that it adds to
// that group. by must give the same answer whenever it is called for a row. The
// writes to a versioned table that are out of order are ignored.
func GroupBy[K, G comparable, V, W any](t Table[K, V], by func(K, V) (G, W), options ...Option) Groups[G, W] {
	return Groups[G, W]{flow: groupBy(t.rel, types.Of[G](), types.Of[W](), udf.OfPair(by), options)}
}

func groupBy(t relation, group, value *types.Type, by udf.Pair, options []Option) flow {
	s := newStep(t.graph, "GroupBy", options)
	s.need(by != nil, "the grouping")
	return s.groupBy(t, group, value, by)
}

// groupBy adds s as the operator that sorts the rows of t into groups.
func (s *step) groupBy(t relation, group, value *types.Type, by udf.Pair) flow {
	s.Rekeys = true
	t.wantOld()
	out := s.pipe(t.flow, changesOf(anyKey(group), value), func(o *task.Op, out *task.Outlet) task.Consumer {
		return table.Regroup(o, t.shape(), by, out)
	})
	s.Table = false
	return out
}

// CountGroups returns the table of how many rows each group has.
func CountGroups[K comparable, V any](g Groups[K, V], store TableStore[K, int64], options ...Option) Table[K, int64] {
	return Table[K, int64]{rel: aggregateGroups("CountGroups", g.flow, store.declare(), folding{counted: true}, options)}
}

// ReduceGroups is [Reduce] for groups. remove must undo add.
func ReduceGroups[K comparable, V any](g Groups[K, V], store TableStore[K, V], add, remove func(key K, total, v V) V, options ...Option) Table[K, V] {
	return Table[K, V]{rel: aggregateGroups("ReduceGroups", g.flow, store.declare(), folding{add: udf.Of3(add), remove: udf.Of3(remove), seeded: true}, options)}
}

// AggregateGroups is [Aggregate] for groups. remove must undo add. It is called
// even for a value whose add failed and was skipped, and should then fail too.
func AggregateGroups[K comparable, V, A any](g Groups[K, V], store TableStore[K, A], add, remove func(key K, acc A, v V) A, options ...Option) Table[K, A] {
	return Table[K, A]{rel: aggregateGroups("AggregateGroups", g.flow, store.declare(), folding{add: udf.Of3(add), remove: udf.Of3(remove)}, options)}
}

func aggregateGroups(kind string, groups flow, store declaration, f folding, options []Option) relation {
	s := newStep(groups.graph, kind, options)
	s.Deletion.DeleteEmpty, store.deleteEmpty = store.deleteEmpty, false
	spec, fold := s.fold(groups, store, f)
	fold.Regrouped = true
	s.need(fold.Remove != nil, "remove")
	if !s.Deletion.DeleteEmpty {
		return s.keep(groups, spec, func(o *task.Op, rows table.Table) task.Consumer { return rows.Aggregate(o, fold) })
	}
	s.Stores = append(s.Stores, table.SizesOf(spec.Name))
	return s.keep(groups, spec, func(o *task.Op, rows table.Table) task.Consumer {
		return table.DeleteEmpty(o, spec.Schema, rows, rows.Aggregate(o, fold))
	})
}
