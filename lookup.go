package millrace

import (
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/op"
	"github.com/millrace-streams/millrace/internal/task"
)

// colocate returns a table with t's rows that s can look up in its own tasks,
// given that s has the other input too. That is t itself, unless the other
// input has been through t's stage and a shuffle already. Going back would make
// a cycle, so s then gets a copy of the table, in a store named after name.
func colocate[K comparable, V, In any](s *step, t Table[K, V], other flow[K, In], name string) Table[K, V] {
	if kept, ok := retained(s, t, other, s.stateName(name)+"."+t.flow.lineage); ok {
		s.checkRetention(sourcesOf(t.flow.node), t.flow.lineage)
		return kept
	}
	if !t.keepsRows(s) || !needsCopy(s, t, other) {
		return t
	}
	// A lookup sees the rows that the record cache holds back, and a copy would not.
	for _, owner := range t.storeOwners {
		owner.Cached = false
	}
	return copyTable(s, t, s.stateName(name)+"."+t.flow.lineage, t.versioned)
}

// colocateBoth is like colocate for two tables whose changes s follows, so that it
// must read their rows as they were emitted.
func colocateBoth[K comparable, L, R any](s *step, left Table[K, L], right Table[K, R], name string) (Table[K, L], Table[K, R]) {
	lefts := left.flow
	left, _ = retained(s, left, right.flow, name+".left-windows")
	right, _ = retained(s, right, lefts, name+".right-windows")
	if l, r := left.keepsRows(s), right.keepsRows(s); !l || !r {
		return left, right
	}
	// Only the newest rows are read, so a copy needs no history. It is in a new
	// stage, which the other table's may feed, so each copy calls for another look.
	for {
		switch {
		case left.storeOwners == nil || needsCopy(s, left, right.flow):
			left = copyTable(s, left, name+".left", false)
		case right.storeOwners == nil || needsCopy(s, right, left.flow):
			right = copyTable(s, right, name+".right", false)
		default:
			left.wantOld()
			right.wantOld()
			return left, right
		}
	}
}

// keepsRows reports a table that s cannot join.
func (t Table[K, V]) keepsRows(s *step) bool {
	if t.view == nil {
		s.buildError("the table of %q keeps no rows to look up; keep them with Materialize", t.flow.lineage)
	}
	return t.view != nil
}

// needsCopy reports whether s, with both inputs, could not be in t's stage.
func needsCopy[K comparable, V, In any](s *step, t Table[K, V], other flow[K, In]) bool {
	inputs := []*graph.Edge{{From: t.flow.node, Shuffled: t.flow.needsShuffle(s)}, {From: other.node, Shuffled: other.needsShuffle(s)}}
	return t.flow.graph == s.graph && other.graph == s.graph && s.graph.Route(inputs, true)[0]
}

// copyTable returns a copy of t for s, in a new stage.
func copyTable[K comparable, V any](s *step, t Table[K, V], store string, versioned bool) Table[K, V] {
	copier := s.helper("Copy")
	copier.Stateful, copier.Relays = true, true
	spec := op.Spec[K, V]{
		Schema:       schemaOf[K, V](s, copier.ownStore(store), nil, t.codec),
		TableFactory: op.NewTable[K, V], NoCache: true, Versioned: versioned, History: t.history,
	}
	changes := t.flow
	changes.scattered = true
	return keep(copier, changes, spec, func(o *task.Op, rows op.Table[K, V]) task.Emit[K, op.Change[V]] {
		return func(k K, c op.Change[V], m *task.Meta) {
			if c.Stale && !versioned {
				o.Counts.Dropped++
				return
			}
			rows.Write(k, c.New, m)
		}
	})
}

// stateName returns what the state of s is named after: the operator's name if
// it has one, and else derived.
func (s *step) stateName(derived string) string {
	if s.Name != "" {
		return s.Name
	}
	return derived
}
