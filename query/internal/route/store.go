package route

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/types"
	"github.com/millrace-streams/millrace/query/internal/wire"
)

// A Store is one that the user has named.
type Store struct {
	*queryable.Store
	stage  int
	types  wire.Types
	clone  func(any) any
	decode func([]byte) (any, error)
}

func newStore(plan *graph.Plan, named *queryable.Store) *Store {
	s := &Store{Store: named, stage: plan.StageOf(named.Name).ID, clone: valueCloner(named), decode: valueDecoder(named.Value, named.Codec)}
	s.types = wire.Types{Kind: named.Kind, Key: named.Key.Go, Value: named.Value.Go}
	if named.Entry != nil {
		s.types.Entry = named.Entry.Go
	}
	return s
}

// check refuses a request that does not fit s. Nothing in one from the network
// reaches a task unchecked.
func (s *Store) check(q *wire.Request) error {
	switch t := q.Types; {
	case t != nil && *t != s.types:
		return wire.Errorf(wire.Invalid, "store %q is a %s store of %v and %v in the topology, and a %s store of %v and %v here; declare it once and use that",
			s.Name, s.Kind, s.Key, s.Value, t.Kind, t.Key, t.Value)
	case q.Expect != nil && !s.matches(q.Expect):
		return wire.Errorf(wire.Invalid, "store %q is a %s store with keys of type %v; declare it as the application does", s.Name, s.Kind, s.Key)
	case len(q.Keys) > wire.MaxRows || q.Limit > wire.MaxRows || q.Limit < 0:
		return wire.Errorf(wire.Invalid, "a query takes up to %d keys or rows at a time; ask for fewer", wire.MaxRows)
	case len(q.AtLeast) > wire.MaxPositions:
		return wire.Errorf(wire.Invalid, "a query waits for up to %d positions; give fewer", wire.MaxPositions)
	case q.Committed && q.Stale:
		return wire.Errorf(wire.Invalid, "a query is both committed and stale; choose one")
	case q.Owner && len(q.Keys) != 1:
		return wire.Errorf(wire.Invalid, "an owner is that of one key; give just one")
	case q.From > q.To:
		return wire.Errorf(wire.Invalid, "the period ends before it starts; swap its ends")
	}
	q.From, q.To = wire.Clamp(q.From), wire.Clamp(q.To)
	keys := slices.Clip(q.Keys)
	for _, bound := range [][]byte{q.Low, q.High} {
		if bound != nil {
			keys = append(keys, bound)
		}
	}
	for _, key := range keys {
		if _, rest, err := DecodeKey(s.Key, key); err != nil || len(rest) > 0 {
			return wire.Errorf(wire.Invalid, "a key is not a %v; declare store %q as the application does", s.Key, s.Name)
		}
	}
	return nil
}

func (s *Store) matches(e *wire.Expectation) bool {
	own := s.types.Expectation()
	return e.Kind == own.Kind && own.Key.Misfit(e.Key) == "" && (s.Entry == nil || own.Entry.Misfit(e.Entry) == "")
}

// isOneKey reports whether a Span is one key.
func isOneKey(span queryable.Span) bool {
	return span.Low != nil && span.High != nil && !span.ExcludeHigh && bytes.Equal(span.Low, span.High)
}

// EncodeKey normalizes a key and returns its encoding, which is never nil.
func EncodeKey(key *types.Key, k types.Ptr) ([]byte, error) {
	if err := key.Normalize(k); err != nil {
		return nil, err
	}
	return key.Append(make([]byte, 0, 24), k), nil
}

// DecodeKey decodes the key at the start of src.
func DecodeKey(key *types.Key, src []byte) (k types.Ptr, rest []byte, err error) {
	k = key.New()
	if rest, err = key.Decode(src, k); err != nil {
		err = fmt.Errorf("the key is not a %v: %w", key, errors.Unwrap(err))
	}
	return k, rest, err
}

func valueDecoder(value *types.Type, c types.Codec) func([]byte) (any, error) {
	return func(data []byte) (any, error) {
		v := value.New()
		err := c.Decode(data, v)
		return value.Any(v), err
	}
}

// valueCloner copies with the store's Clone if it has one. Without, the values of a
// type that cannot be copied are shared.
func valueCloner(s *queryable.Store) func(any) any {
	clone := s.Clone
	if clone == nil {
		clone, _ = s.Value.Cloner()
	}
	if clone == nil {
		return func(v any) any { return v }
	}
	return func(v any) any {
		p := s.Value.FromAny(v)
		clone(p)
		return s.Value.Any(p)
	}
}
