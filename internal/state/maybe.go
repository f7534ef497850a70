package state

import (
	"errors"

	"github.com/millrace-streams/millrace/codec"
)

// Maybe is a value that may be absent. It converts to millrace.Optional.
type Maybe[V any] struct {
	Value   V
	Present bool
}

// Just returns a Maybe that holds v.
func Just[V any](v V) Maybe[V] { return Maybe[V]{v, true} }

// MaybeCodec encodes a Maybe as 0, or as 1 and the value.
type MaybeCodec[V any] struct{ Of codec.Codec[V] }

// Append implements codec.Codec.
func (c MaybeCodec[V]) Append(dst []byte, v Maybe[V]) ([]byte, error) {
	if !v.Present {
		return append(dst, 0), nil
	}
	return c.Of.Append(append(dst, 1), v.Value)
}

// Decode implements codec.Codec.
func (c MaybeCodec[V]) Decode(data []byte) (Maybe[V], error) {
	switch {
	case len(data) == 1 && data[0] == 0:
		return Maybe[V]{}, nil
	case len(data) == 0 || data[0] != 1:
		return Maybe[V]{}, errors.New("it is neither a value nor a tombstone")
	}
	v, err := c.Of.Decode(data[1:])
	return Just(v), err
}
