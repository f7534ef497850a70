package millrace

import (
	"github.com/millrace-streams/millrace/internal/op"
	"github.com/millrace-streams/millrace/internal/task"
)

// Groups are the rows of a table, sorted into groups by [GroupBy] to be
// aggregated. When a row changes, its old value is removed from its old group
// and its new value is added to its new one. A group that empties keeps its row.
type Groups[K comparable, V any] struct{ flow flow[K, op.Change[V]] }

// GroupBy puts each row of a table in a group, with the value that it adds to
// that group. by must give the same answer whenever it is called for a row. The
// writes to a versioned table that are out of order are ignored.
func GroupBy[K, G comparable, V, W any](t Table[K, V], by func(K, V) (G, W), options ...Option) Groups[G, W] {
	s := newStep(t.flow.graph, "GroupBy", options)
	s.need(by != nil, "the grouping")
	s.Rekeys = true
	t.wantOld()
	normalize := normalizer[G]()
	member := func(k K, v V) op.Member[G, W] {
		g, w := by(k, v)
		if normalize != nil {
			g = normalize(g)
		}
		return op.Member[G, W]{Group: g, Value: w}
	}
	out := pipe(s, t.flow, func(o *task.Op, out *task.Outlet[G, op.Change[W]]) task.Emit[K, op.Change[V]] {
		return op.Regroup(o, member, out)
	})
	out.scattered, s.Table = true, false
	return Groups[G, W]{out}
}

// CountGroups returns the table of how many rows each group has.
func CountGroups[K comparable, V any](g Groups[K, V], store TableStore[K, int64], options ...Option) Table[K, int64] {
	s := newStep(g.flow.graph, "CountGroups", options)
	spec, fold := counting[K, V](s, store.declare())
	return aggregateGroups(s, g, spec, fold, fold.Remove)
}

// ReduceGroups is [Reduce] for groups. remove must undo add.
func ReduceGroups[K comparable, V any](g Groups[K, V], store TableStore[K, V], add, remove func(key K, total, v V) V, options ...Option) Table[K, V] {
	s := newStep(g.flow.graph, "ReduceGroups", options)
	spec, fold := reducing(s, store.declare(), nil, add)
	return aggregateGroups(s, g, spec, fold, remove)
}

// AggregateGroups is [Aggregate] for groups. remove must undo add. It is called
// even for a value whose add failed and was skipped, and should then fail too.
func AggregateGroups[K comparable, V, A any](g Groups[K, V], store TableStore[K, A], add, remove func(key K, acc A, v V) A, options ...Option) Table[K, A] {
	s := newStep(g.flow.graph, "AggregateGroups", options)
	spec, fold := aggregating(s, store.declare(), add)
	return aggregateGroups(s, g, spec, fold, remove)
}

func aggregateGroups[K comparable, V, A any](s *step, g Groups[K, V], spec op.Spec[K, A], fold op.Fold[K, V, A], remove func(K, A, V) A) Table[K, A] {
	s.need(remove != nil, "remove")
	fold.Remove = isolated(remove, spec.Clone)
	return keep(s, g.flow, spec, func(o *task.Op, rows op.Table[K, A]) task.Emit[K, op.Change[V]] {
		return op.AggregateGroups(o, rows, fold)
	})
}
