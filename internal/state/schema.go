package state

import (
	"errors"

	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/internal/coding"
	"github.com/millrace-streams/millrace/internal/types"
)

// A Schema says how a store's rows are named, typed and encoded.
type Schema struct {
	Name  string
	Key   *types.Key
	Value *types.Type
	Codec types.Codec

	// Weigh, if not nil, replaces Value's, which cannot see through a [types.Ptr].
	Weigh func(types.Ptr) int
}

// KeysOnly returns the Schema of a store whose keys say it all.
func KeysOnly(name string, key *types.Key) Schema {
	return Schema{Name: name, Key: key, Value: types.Empty, Codec: coding.Erase[struct{}](Nothing{})}
}

// Rows is the Schema of a [Queue] or a [Series]. V is a type of the engine's, which
// holds any value of the user's as a [types.Ptr] to memory of its own.
type Rows[V any] struct {
	Name  string
	Order Order
	Codec codec.Codec[V]

	// Weigh estimates what a V points to. It is nil if that is nothing.
	Weigh func(*V) int
}

// Boxed returns the Rows that are the Schema's values, from [types.Type.Box].
func (s Schema) Boxed(order Order) Rows[types.Ptr] {
	return Rows[types.Ptr]{s.Name, order, s.BoxCodec(), func(v *types.Ptr) int { return s.Value.WeighBox(*v) }}
}

// BoxCodec returns the codec of values that are decoded into memory of their own.
func (s Schema) BoxCodec() BoxCodec { return BoxCodec{s.Value, s.Codec} }

// A BoxCodec is a [types.Codec] that allocates what it decodes.
type BoxCodec struct {
	Type *types.Type
	types.Codec
}

// Decode implements codec.Codec.
func (c BoxCodec) Decode(data []byte) (types.Ptr, error) {
	v := c.Type.New()
	return v, c.Codec.Decode(data, v)
}

// An OptionalCodec encodes an absent value as 0, and any other as 1 and the value.
type OptionalCodec struct{ Of BoxCodec }

// Append implements codec.Codec.
func (c OptionalCodec) Append(dst []byte, v types.Ptr) ([]byte, error) {
	if v == nil {
		return append(dst, 0), nil
	}
	return c.Of.Append(append(dst, 1), v)
}

// Decode implements codec.Codec.
func (c OptionalCodec) Decode(data []byte) (types.Ptr, error) {
	v := c.Of.Type.New()
	if present, err := c.DecodeInto(data, v); !present {
		return nil, err
	}
	return v, nil
}

// DecodeInto is Decode in place. An absent value leaves v zero.
func (c OptionalCodec) DecodeInto(data []byte, v types.Ptr) (present bool, err error) {
	switch {
	case len(data) == 1 && data[0] == 0:
		c.Of.Type.Clear(v)
		return false, nil
	case len(data) == 0 || data[0] != 1:
		return false, errors.New("it is neither a value nor a tombstone")
	}
	err = c.Of.Codec.Decode(data[1:], v)
	return err == nil, err
}

// Nothing is the codec of stores whose keys say it all.
type Nothing struct{}

// Append implements codec.Codec.
func (Nothing) Append(dst []byte, _ struct{}) ([]byte, error) { return dst, nil }

// Decode implements codec.Codec.
func (Nothing) Decode([]byte) (struct{}, error) { return struct{}{}, nil }
