package millrace

import (
	"slices"

	"github.com/millrace-streams/millrace/internal/coding"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/op/join"
	"github.com/millrace-streams/millrace/internal/op/table"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
	"github.com/millrace-streams/millrace/internal/udf"
)

// JoinTables returns the table of the keys that have a row in both tables. An
// update of either is joined to the other's newest row, and the result has the
// later of their timestamps. The writes to a versioned table that are out of
// order are dropped and counted, and the result is not versioned.
//
// join is called again for lookups and old rows, and must give the same answer
// each time.
func JoinTables[K comparable, L, R, V any](left Table[K, L], right Table[K, R], join func(key K, l L, r R) V, options ...Option) Table[K, V] {
	return Table[K, V]{rel: innerJoin("JoinTables", types.Of[V](), udf.Of3(join)).tables(left.rel, right.rel, options)}
}

// LeftJoinTables is like [JoinTables], but has a row for each of the left table's.
func LeftJoinTables[K comparable, L, R, V any](left Table[K, L], right Table[K, R], join func(key K, l L, r Optional[R]) V, options ...Option) Table[K, V] {
	return Table[K, V]{rel: leftJoin("LeftJoinTables", types.Of[V](), leftJoiner(join)).tables(left.rel, right.rel, options)}
}

// OuterJoinTables is like [JoinTables], but has a row for each key of either table.
func OuterJoinTables[K comparable, L, R, V any](left Table[K, L], right Table[K, R], join func(key K, l Optional[L], r Optional[R]) V, options ...Option) Table[K, V] {
	return Table[K, V]{rel: outerJoin("OuterJoinTables", types.Of[V](), outerJoiner(join)).tables(left.rel, right.rel, options)}
}

// tables adds the join of two tables by key.
func (j joining) tables(left, right relation, options []Option) relation {
	s := newStep(left.graph, j.kind, options)
	s.need(j.join != nil, "join")
	s.Stateful, s.Ordered, s.Symmetric = true, true, j.keepsLeft == j.keepsRight
	name := s.stateName(j.stateName(left, "-join-", right))
	left, right = s.colocateBoth(left, right, name)

	shape, spec := changesOf(left.shape().Key, j.result), join.TableJoin{Join: j.join}
	joined := relation{
		view: new(task.Slot[table.View]), storeOwners: slices.Concat(left.storeOwners, right.storeOwners),
		wantOld: func() { spec.WantsOld = true },
	}
	if slices.ContainsFunc(left.storeOwners, right.node.Follows) || slices.ContainsFunc(right.storeOwners, left.node.Follows) {
		spec.Results, joined = s.joinResults(name, shape)
	}
	if left.replayable() && right.replayable() {
		s.Replay = table.Replay(joined.view)
	}
	lefts, rights := s.connect(left.flow), s.connect(right.flow)
	joined.flow = s.output(left.flow, shape)
	joined.lineage = name
	s.Build = func(o *task.Op) {
		spec := spec
		spec.Left = join.TableSide{Shape: left.shape(), Rows: left.view.In(o.Task), Needed: !j.keepsRight}
		spec.Right = join.TableSide{Shape: right.shape(), Rows: right.view.In(o.Task), Needed: !j.keepsLeft}
		onLeft, onRight, view := spec.Build(o, o.Outlet(joined.port))
		*joined.view.In(o.Task) = view
		lefts.Subscribe(o, onLeft)
		rights.Subscribe(o, onRight)
	}
	s.add()
	return joined
}

// joinResults gives s a store for its results. It returns their table, but for the flow.
func (s *step) joinResults(name string, shape task.Shape) (*table.Spec, relation) {
	spec := &table.Spec{NoCache: true}
	if _, err := coding.State(shape.Value); err != nil {
		s.buildError("this join keeps its results in state, so return a type that can be kept there: %w", err)
	} else {
		spec.Schema = schemaOf(s, s.ownStore(name), shape.Key.Type, shape.Value, nil, nil)
	}
	t := stored(spec)
	t.storeOwners = []*graph.Node{s.Node}
	return spec, t
}
