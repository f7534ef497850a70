package millrace

import (
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/op"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// beside returns a table with t's rows that s can look up in its own tasks,
// given that s has the other input too. That is t itself, unless the other
// input has been through t's stage and a shuffle already. Going back would make
// a cycle, so s then gets a copy of the table, in a store of the given name.
func beside[K comparable, V, In any](s *step, t Table[K, V], other flow[K, In], name string) Table[K, V] {
	if t.view == nil {
		s.mistake("the table of %q keeps no rows to look up; keep them with Updates().ToTable", t.flow.lineage)
		return t
	}
	inputs := []*graph.Edge{{From: t.flow.node}, {From: other.node, Shuffled: other.scattered}}
	if t.flow.graph != other.graph || !s.graph.Route(inputs, true)[0] {
		return t
	}
	mirror := s.helper("Copy")
	mirror.Stateful = true
	if s.Name != "" {
		name = s.Name
	}
	spec := op.Spec[K, V]{
		Schema:  state.Schema[K, V]{Name: mirror.ownStore(name + "." + t.flow.lineage), Order: orderOf[K](s), Codec: stateCodec(s, t.codec, nil)},
		NoCache: true, Versioned: t.versioned, History: t.history,
	}
	changes := t.flow
	changes.scattered = true
	return keep(mirror, changes, spec, func(_ *task.Op, rows op.Table[K, V]) task.Emit[K, op.Change[V]] {
		return func(k K, c op.Change[V], m *task.Meta) { rows.Write(k, c.New, m) }
	})
}
