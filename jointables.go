package millrace

import (
	"slices"

	"github.com/millrace-streams/millrace/internal/coding"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/op/join"
	"github.com/millrace-streams/millrace/internal/op/table"
	"github.com/millrace-streams/millrace/internal/state"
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
	lefts := left.flow
	left, _ = s.retained(left, right.flow, name+".left-windows")
	right, _ = s.retained(right, lefts, name+".right-windows")
	leftKept, rightKept := left.keepsRows(s), right.keepsRows(s)
	joinable := leftKept && rightKept
	follow := func(t *relation, suffix string) *task.Wire {
		in := s.connect(t.flow)
		if joinable {
			// Only the newest rows are read, as they were emitted, so a copy needs no history.
			input := s.readsRows(t, func(t relation) (relation, bool) { return s.copyTable(t, name+suffix, false), true })
			input.MustCopy = t.storeOwners == nil
		}
		return in
	}
	leftIn, rightIn := follow(&left, ".left"), follow(&right, ".right")

	shape, spec := changesOf(left.shape().Key, j.result), join.TableJoin{Join: j.join}
	var owners []*graph.Node
	joined := relation{view: new(task.Slot[table.View]), storeOwners: func() []*graph.Node { return owners }, wantOld: func() { spec.WantsOld = true }}
	s.Replay = table.Replay(joined.view)
	s.Settle = func() {
		if joinable {
			left.wantOld()
			right.wantOld()
		}
		owners = slices.Concat(left.owners(), right.owners())
		if slices.ContainsFunc(left.owners(), right.node.Follows) || slices.ContainsFunc(right.owners(), left.node.Follows) {
			spec.Results, owners = s.joinResults(name, shape), s.self()
		}
		if !left.replayable() || !right.replayable() {
			s.Replay = nil
		}
	}
	joined.flow = s.output(left.flow, shape)
	joined.lineage = name
	s.Build = func(o *task.Op) {
		spec := spec
		spec.Left = join.TableSide{Shape: left.shape(), Rows: left.view.In(o.Task), Needed: !j.keepsRight}
		spec.Right = join.TableSide{Shape: right.shape(), Rows: right.view.In(o.Task), Needed: !j.keepsLeft}
		onLeft, onRight, view := spec.Build(o, o.Outlet(joined.port))
		*joined.view.In(o.Task) = view
		leftIn.Subscribe(o, onLeft)
		rightIn.Subscribe(o, onRight)
	}
	if s.add(); !left.replayable() || !right.replayable() {
		// A table of windows is one no longer once a store keeps it, and later operators
		// are built by that. So they have to know whether this one has been given any.
		s.graph.Place()
	}
	return joined
}

// joinResults gives s a store for its results.
func (s *step) joinResults(name string, shape task.Shape) *table.Spec {
	spec := &table.Spec{Schema: state.Schema{Key: shape.Key, Value: shape.Value}, NoCache: true}
	if _, err := coding.State(shape.Value); err != nil {
		s.buildError("this join keeps its results in state, so return a type that can be kept there: %w", err)
	} else {
		spec.Schema = schemaOf(s, s.ownStore(name), shape.Key.Type, shape.Value, nil, nil)
	}
	return spec
}
