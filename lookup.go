package millrace

import (
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/op/table"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// A copier adds a copy of a table in a new stage, and returns it. It reports false after a build error.
type copier = func(t relation) (relation, bool)

// lookUp prepares t for s, which also has the other input, to look rows up in. Any store
// for that is named after name. The copier is nil if the result needs no copy.
func (s *step) lookUp(t relation, other flow, name string) (relation, copier) {
	if kept, ok := s.retained(t, other, s.stateName(name)+"."+t.lineage); ok {
		s.checkRetention(sourcesOf(t.node), t.lineage)
		return kept, nil
	}
	if !t.keepsRows(s) {
		return t, nil
	}
	return t, func(t relation) (relation, bool) {
		// A lookup sees the rows that the record cache holds back, and a copy would not.
		for _, owner := range t.owners() {
			owner.Cached = false
		}
		return s.copyTable(t, s.stateName(name)+"."+t.lineage, t.versioned), true
	}
}

// readsRows says that s reads the rows of t, its last input. If the planner finds that
// they cannot be in the tasks of s, it has t replaced by a copy.
func (s *step) readsRows(t *relation, copyOf copier) *graph.Edge {
	input := s.Inputs[len(s.Inputs)-1]
	if copyOf != nil {
		input.Copy = func() (*graph.Node, *task.Port) {
			copied, ok := copyOf(*t)
			if !ok {
				return nil, nil
			}
			*t, copied.port.Connected = copied, true
			return t.node, t.port
		}
	}
	return input
}

// owners returns the storeOwners, if there are any.
func (t relation) owners() []*graph.Node {
	if t.storeOwners == nil {
		return nil
	}
	return t.storeOwners()
}

// keepsRows reports a table that s cannot join.
func (t relation) keepsRows(s *step) bool {
	if t.view == nil {
		s.buildError("the table of %q keeps no rows to look up; keep them with Materialize", t.lineage)
	}
	return t.view != nil
}

// copyTable returns a copy of t for s, in a new stage.
func (s *step) copyTable(t relation, store string, versioned bool) relation {
	keeper := s.helper("Copy")
	keeper.Stateful, keeper.Relays = true, true
	spec := table.Spec{Schema: s.storeFor(keeper.ownStore(store), t.flow), NoCache: true, Versioned: versioned, History: t.history}
	return keeper.keep(t.inNewStage(), spec, func(o *task.Op, rows table.Table) task.Consumer {
		return task.EachChange(func(k types.Ptr, c task.Change, m *task.Meta) {
			if c.Stale && !versioned {
				o.Counts.Dropped++
				return
			}
			rows.Write(k, c.New, m)
		}, rows)
	})
}

// inNewStage returns t's changes so that a stateful operator takes them in a new stage.
func (t relation) inNewStage() flow {
	t.newStage = true
	return t.flow
}

// storeFor returns the Schema of a store in which s keeps the values of a flow.
func (s *step) storeFor(name string, f flow) state.Schema {
	return schemaOf(s, name, f.shape().Key.Type, f.shape().Value, nil, f.codec)
}

// stateName returns what the state of s is named after: the operator's name if
// it has one, and else derived.
func (s *step) stateName(derived string) string {
	if s.Name != "" {
		return s.Name
	}
	return derived
}
