package millrace

import (
	"slices"

	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/op"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// JoinTables returns the table of the keys that have a row in both tables. An
// update of either is joined to the other's newest row, and the result has the
// later of their timestamps. The writes to a versioned table that are out of
// order are dropped and counted, and the result is not versioned.
//
// join is called again for lookups and old rows, and must give the same answer
// each time.
func JoinTables[K comparable, L, R, V any](left Table[K, L], right Table[K, R], join func(key K, l L, r R) V, options ...Option) Table[K, V] {
	s := newStep(left.flow.graph, "JoinTables", options)
	s.need(join != nil, "join")
	return joinTables(s, "-join-", left, right, op.TableJoin[K, L, R, V]{
		NeedsLeft: true, NeedsRight: true,
		Join: func(k K, l state.Maybe[L], r state.Maybe[R]) V { return join(k, l.Value, r.Value) },
	})
}

// LeftJoinTables is like [JoinTables], but has a row for each of the left table's.
func LeftJoinTables[K comparable, L, R, V any](left Table[K, L], right Table[K, R], join func(key K, l L, r Optional[R]) V, options ...Option) Table[K, V] {
	s := newStep(left.flow.graph, "LeftJoinTables", options)
	s.need(join != nil, "join")
	return joinTables(s, "-left-join-", left, right, op.TableJoin[K, L, R, V]{
		NeedsLeft: true,
		Join:      func(k K, l state.Maybe[L], r state.Maybe[R]) V { return join(k, l.Value, Optional[R](r)) },
	})
}

// OuterJoinTables is like [JoinTables], but has a row for each key of either table.
func OuterJoinTables[K comparable, L, R, V any](left Table[K, L], right Table[K, R], join func(key K, l Optional[L], r Optional[R]) V, options ...Option) Table[K, V] {
	s := newStep(left.flow.graph, "OuterJoinTables", options)
	s.need(join != nil, "join")
	return joinTables(s, "-outer-join-", left, right, op.TableJoin[K, L, R, V]{
		Join: func(k K, l state.Maybe[L], r state.Maybe[R]) V { return join(k, Optional[L](l), Optional[R](r)) },
	})
}

func joinTables[K comparable, L, R, V any](s *step, infix string, left Table[K, L], right Table[K, R], join op.TableJoin[K, L, R, V]) Table[K, V] {
	s.Stateful, s.Ordered, s.Symmetric = true, true, join.NeedsLeft == join.NeedsRight
	name := s.stateName(left.flow.lineage + infix + right.flow.lineage)
	left, right = colocateBoth(s, left, right, name)

	joined := Table[K, V]{
		view: new(task.Slot[op.View[K, V]]), storeOwners: slices.Concat(left.storeOwners, right.storeOwners),
		wantOld: func() { join.WantsOld = true },
	}
	var results *op.Spec[K, V]
	if slices.ContainsFunc(left.storeOwners, right.flow.node.Follows) || slices.ContainsFunc(right.storeOwners, left.flow.node.Follows) {
		results, joined = joinResults[K, V](s, name)
	}
	if left.replayable() && right.replayable() {
		s.Replay = op.Replay(joined.view)
	}
	lefts, rights := connect(s, left.flow), connect(s, right.flow)
	joined.flow = output[K, op.Change[V]](s, left.flow)
	joined.flow.lineage = name
	s.Build = func(o *task.Op) {
		j := join
		j.Op, j.Left, j.Right, j.Out = o, left.view.In(o.Task), right.view.In(o.Task), joined.flow.port.In(o.Task)
		if results != nil {
			j.Results = results.Open(o, j.Out)
		}
		*joined.view.In(o.Task) = j.Open()
		lefts.Subscribe(o.Task, j.OnLeft)
		rights.Subscribe(o.Task, j.OnRight)
	}
	s.add()
	return joined
}

// joinResults gives s a store for its results. It returns their Table, but for
// the flow.
func joinResults[K comparable, V any](s *step, name string) (*op.Spec[K, V], Table[K, V]) {
	spec := &op.Spec[K, V]{TableFactory: op.NewPlainTable[K, V], NoCache: true}
	if _, err := codec.State[V](); err != nil {
		s.buildError("this join keeps its results in state, so return a type that can be kept there: %w", err)
	} else {
		spec.Schema = schemaOf[K, V](s, s.ownStore(name), nil, nil)
	}
	t := stored(spec)
	t.storeOwners = []*graph.Node{s.Node}
	return spec, t
}
