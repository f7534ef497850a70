package query

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/shape"
	"github.com/millrace-streams/millrace/internal/tap"
)

// A store is one that the user has named.
type store struct {
	*tap.Store
	stage   int
	types   types
	keys    shape.Keys
	entries shape.Keys // of a map or a list
	clone   func(any) any
}

func newStore(plan *graph.Plan, named *tap.Store) *store {
	s := &store{Store: named, stage: plan.StageOf(named.Name).ID, clone: named.Clone}
	s.types = types{named.Kind, named.Key, named.Entry, named.Value}
	if s.clone == nil {
		s.clone = shape.ClonerOf(named.Value)
	}
	// The topology has been checked, so these are fit for keys.
	s.keys, _ = shape.KeysOf(named.Key)
	if s.entries, _ = shape.KeysOf(reflect.TypeFor[int64]()); named.Entry != nil {
		s.entries, _ = shape.KeysOf(named.Entry)
	}
	return s
}

// check refuses a request that does not fit s. Nothing in one from the network
// reaches a task unchecked.
func (s *store) check(q *request) error {
	switch t := q.types; {
	case t != nil && *t != s.types:
		return fail(invalid, "store %q is a %s store of %v and %v in the topology, and a %s store of %v and %v here; declare it once and use that",
			s.Name, s.Kind, s.Key, s.Value, t.kind, t.key, t.value)
	case q.Expect != nil && !s.fits(q.Expect):
		return fail(invalid, "store %q is a %s store with keys of type %v; declare it as the application does", s.Name, s.Kind, s.Key)
	case len(q.Keys) > maxRows || q.Limit > maxRows || q.Limit < 0:
		return fail(invalid, "a query takes up to %d keys or rows at a time; ask for fewer", maxRows)
	case len(q.AtLeast) > maxPositions:
		return fail(invalid, "a query waits for up to %d positions; give fewer", maxPositions)
	case q.Committed && q.Stale:
		return fail(invalid, "a query is both committed and stale; choose one")
	case q.Owner && len(q.Keys) != 1:
		return fail(invalid, "an owner is that of one key; give just one")
	case q.From > q.To:
		return fail(invalid, "the period ends before it starts; swap its ends")
	}
	q.From, q.To = clamp(q.From), clamp(q.To)
	keys := slices.Clip(q.Keys)
	for _, bound := range [][]byte{q.Low, q.High} {
		if bound != nil {
			keys = append(keys, bound)
		}
	}
	for _, key := range keys {
		if _, rest, err := s.keys.Decode(key); err != nil || len(rest) > 0 {
			return fail(invalid, "a key is not a %v; declare store %q as the application does", s.Key, s.Name)
		}
	}
	return nil
}

func (s *store) fits(e *expectation) bool {
	own := s.types.expectation()
	return e.Kind == own.Kind && own.Key.Misfit(e.Key) == "" && (s.Entry == nil || own.Entry.Misfit(e.Entry) == "")
}

// home returns the partition that a key's hash gives.
func (s *store) home(key []byte, partitions int) (int, error) {
	k, _, err := s.keys.Decode(key)
	if err != nil {
		return 0, err
	}
	var hash uint32
	err = guard(func() error { // it may call the function of an OwnedBy
		hash = s.Hash(k)
		return nil
	})
	return int(hash % uint32(partitions)), err
}

// single reports whether a Span is one key.
func single(span tap.Span) bool {
	return span.Low != nil && span.High != nil && !span.ExcludeHigh && bytes.Equal(span.Low, span.High)
}

func (s *store) valueJSON(v any) (json.RawMessage, error) {
	data, err := marshal(s.Value, v)
	if err != nil {
		return nil, fail(internal, "a value of store %q cannot be written as JSON: %v; give %v a MarshalJSON method", s.Name, err, s.Value)
	}
	return data, nil
}
