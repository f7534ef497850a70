package coding

import (
	"sync"

	"github.com/millrace-streams/millrace/internal/types"
)

// Go compiles the generic code here again for each of a user's types, so it only converts.

// Erase returns a codec.Codec without its type, or nil for nil.
func Erase[T any](c interface {
	Append(dst []byte, v T) ([]byte, error)
	Decode(data []byte) (T, error)
},
) types.Codec {
	return erase(c,
		func(dst []byte, v types.Ptr) ([]byte, error) { return c.Append(dst, *(*T)(v)) },
		func(data []byte, v types.Ptr) (err error) {
			*(*T)(v), err = c.Decode(data)
			return err
		})
}

//go:noinline
func erase(c any, encode func([]byte, types.Ptr) ([]byte, error), decode func([]byte, types.Ptr) error) types.Codec {
	switch c := c.(type) {
	case nil:
		return nil
	case interface{ erased() types.Codec }:
		return c.erased()
	}
	return &adapter{c, encode, decode}
}

// An adapter is a user's codec without its type.
type adapter struct {
	typed  any
	encode func([]byte, types.Ptr) ([]byte, error)
	decode func([]byte, types.Ptr) error
}

func (a *adapter) Append(dst []byte, v types.Ptr) ([]byte, error) { return a.encode(dst, v) }
func (a *adapter) Decode(data []byte, v types.Ptr) error          { return a.decode(data, v) }
func (a *adapter) Check() error                                   { return Check(a.typed) }

// Adapted returns the user's codec, whose name a snapshot records.
func (a *adapter) Adapted() any { return a.typed }

// A Typed is a [types.Codec] as a codec.Codec. [Erase] takes it out again.
type Typed[T any] struct{ front }

// NewTyped returns the Typed of a codec. t must be the Type of T.
func NewTyped[T any](t *types.Type, c types.Codec) *Typed[T] {
	return &Typed[T]{newFront(t, c)}
}

// Append implements codec.Codec.
func (c *Typed[T]) Append(dst []byte, v T) ([]byte, error) {
	if c.kafka != nil {
		return c.kafka.Append(dst, types.Ptr(&v))
	}
	p := c.scratch.Get()
	*(*T)(p) = v
	dst, err := c.codec.Append(dst, p)
	c.scratch.Put(p)
	return dst, err
}

// Decode implements codec.Codec.
func (c *Typed[T]) Decode(data []byte) (v T, err error) {
	if c.kafka != nil {
		err = c.kafka.Decode(data, types.Ptr(&v))
		return v, err
	}
	p := c.scratch.Get()
	if err = c.codec.Decode(data, p); err == nil {
		v = *(*T)(p)
	}
	c.scratch.Put(p)
	return v, err
}

// A value whose address goes through an interface would be allocated. So a front
// calls Kafka's codec directly, and lends any other a place in its scratch.
type front struct {
	codec   types.Codec
	kafka   *kafkaCodec // the codec, if it is one
	scratch Scratch
}

//go:noinline
func newFront(t *types.Type, c types.Codec) front {
	kafka, _ := c.(*kafkaCodec)
	return front{c, kafka, NewScratch(t)}
}

func (f *front) Check() error        { return Check(f.codec) }
func (f *front) erased() types.Codec { return f.codec }

// A Scratch lends values of one type. It is safe for concurrent use. As a struct, it
// would have the generic parts of sync.Pool compiled in the user's package.
type Scratch interface {
	// Get returns a zero value.
	Get() types.Ptr

	// Put takes back a result of Get.
	Put(types.Ptr)
}

// NewScratch returns a Scratch of t.
func NewScratch(t *types.Type) Scratch { return &scratch{typ: t} }

type scratch struct {
	typ  *types.Type
	pool sync.Pool
}

func (s *scratch) Get() types.Ptr {
	if p, ok := s.pool.Get().(types.Ptr); ok {
		return p
	}
	return s.typ.New()
}

func (s *scratch) Put(p types.Ptr) {
	s.typ.Clear(p)
	s.pool.Put(p)
}
