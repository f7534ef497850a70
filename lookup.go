package millrace

import (
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/op/table"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// colocate returns a table with t's rows that s can look up in its own tasks,
// given that s has the other input too. That is t itself, unless the other
// input has been through t's stage and a shuffle already. Going back would make
// a cycle, so s then gets a copy of the table, in a store named after name.
func (s *step) colocate(t relation, other flow, name string) relation {
	store := s.stateName(name) + "." + t.lineage
	if kept, ok := s.retained(t, other, store); ok {
		s.checkRetention(sourcesOf(t.node), t.lineage)
		return kept
	}
	if !t.keepsRows(s) || !s.needsCopy(t, other) {
		return t
	}
	// A lookup sees the rows that the record cache holds back, and a copy would not.
	for _, owner := range t.storeOwners {
		owner.Cached = false
	}
	return s.copyTable(t, store, t.versioned)
}

// colocateBoth is like colocate for two tables whose changes s follows, so that it
// must read their rows as they were emitted.
func (s *step) colocateBoth(left, right relation, name string) (relation, relation) {
	lefts := left.flow
	left, _ = s.retained(left, right.flow, name+".left-windows")
	right, _ = s.retained(right, lefts, name+".right-windows")
	if l, r := left.keepsRows(s), right.keepsRows(s); !l || !r {
		return left, right
	}
	// Only the newest rows are read, so a copy needs no history. It is in a new
	// stage, which the other table's may feed, so each copy calls for another look.
	for {
		switch {
		case left.storeOwners == nil || s.needsCopy(left, right.flow):
			left = s.copyTable(left, name+".left", false)
		case right.storeOwners == nil || s.needsCopy(right, left.flow):
			right = s.copyTable(right, name+".right", false)
		default:
			left.wantOld()
			right.wantOld()
			return left, right
		}
	}
}

// keepsRows reports a table that s cannot join.
func (t relation) keepsRows(s *step) bool {
	if t.view == nil {
		s.buildError("the table of %q keeps no rows to look up; keep them with Materialize", t.lineage)
	}
	return t.view != nil
}

// needsCopy reports whether s, with both inputs, could not be in t's stage.
func (s *step) needsCopy(t relation, other flow) bool {
	inputs := []*graph.Edge{{From: t.node, Shuffled: t.needsShuffle(s)}, {From: other.node, Shuffled: other.needsShuffle(s)}}
	return t.graph == s.graph && other.graph == s.graph && s.graph.Route(inputs, true)[0]
}

// copyTable returns a copy of t for s, in a new stage.
func (s *step) copyTable(t relation, store string, versioned bool) relation {
	copier := s.helper("Copy")
	copier.Stateful, copier.Relays = true, true
	spec := table.Spec{Schema: s.storeFor(copier.ownStore(store), t.flow), NoCache: true, Versioned: versioned, History: t.history}
	return copier.keep(t.reshuffled(), spec, func(o *task.Op, rows table.Table) task.Consumer {
		return task.EachChange(func(k types.Ptr, c task.Change, m *task.Meta) {
			if c.Stale && !versioned {
				o.Counts.Dropped++
				return
			}
			rows.Write(k, c.New, m)
		}, rows)
	})
}

// reshuffled returns t's changes so that a stateful operator takes them in a new stage.
func (t relation) reshuffled() flow {
	t.scattered = true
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
