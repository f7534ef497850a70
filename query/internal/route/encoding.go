package route

import (
	"errors"
	"fmt"

	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/types"
)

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
