package millrace

import (
	"github.com/millrace-streams/millrace/internal/op/table"
	"github.com/millrace-streams/millrace/internal/state"
)

// expires says that s applies the TTL of its store, and returns the store to claim.
func (s *step) expires(store declaration) declaration {
	s.Deletion.TTL, store.ttl = s.millis("the store's TTL", store.ttl, 0), 0
	s.Waits = s.Waits || s.Deletion.TTL > 0
	return store
}

// keepsWaiting gives an aggregation with a TTL a store for the records that have to wait.
func (s *step) keepsWaiting(spec *table.Spec, in flow, needsValues bool) {
	if s.Accumulates = true; spec.TTL == 0 {
		return
	}
	name := spec.Name + "/waiting"
	if s.Stores = append(s.Stores, name); needsValues {
		spec.Waiting = s.storeFor(name, in)
	} else {
		spec.Waiting = state.KeysOnly(name, spec.Key)
	}
}

// refuseDeletion reports a TTL or a DeleteEmpty that s has not taken.
func (d declaration) refuseDeletion(s *step) {
	if d.deleteEmpty {
		s.buildError("store %q has DeleteEmpty, which only the aggregates of a GroupBy take; leave it out", d.name)
	}
	if d.ttl == 0 {
		return
	}
	remedy := "leave it out"
	switch s.Kind {
	case "CountGroups", "ReduceGroups", "AggregateGroups":
		remedy = "give the TTL to the table that is grouped, and set DeleteEmpty here"
	case "SummarizeGroups":
		remedy = "give the TTL to the table that is grouped"
	case "TopRows", "RankRows":
		remedy = "give the TTL to the table that is ranked"
	case "Top", "Rank":
		remedy = "rank the records in windows, with RankWindows"
	case "Cogroup":
		remedy = "map the inputs to one type, and Merge and Aggregate them"
	case "UseStore":
		remedy = "use keyed State, which has a TTL of its own"
	}
	s.buildError("store %q has a TTL, which this operator does not take; %s", d.name, remedy)
}
