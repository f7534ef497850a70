package confluent

import "github.com/millrace-streams/millrace/codec"

// Refuse returns the codec for a constructor that has found a mistake. It fails
// [codec.Check] and every call, so a topology reports it along with the others.
func Refuse[T any](mistake error) codec.Codec[T] {
	return refused[T]{&failure{mistake.Error(), mistake}}
}

type refused[T any] struct{ err error }

func (r refused[T]) Check() error                           { return r.err }
func (r refused[T]) Append(dst []byte, _ T) ([]byte, error) { return dst, r.err }
func (r refused[T]) Decode([]byte) (v T, err error)         { return v, r.err }
