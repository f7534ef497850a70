package codec

import (
	"fmt"
	"maps"
	"reflect"
	"sync"
	"time"
	"unsafe"

	"github.com/millrace-streams/millrace/internal/message"
)

// CBOR returns a codec for the binary format of RFC 8949, laid out so that a
// value comes back as it was. [Check] says whether it can carry a T; if not,
// every call fails.
//
//   - A struct is a map from its Go field names, with an embedded struct as a
//     field like any other. Decoding skips unknown fields and leaves missing ones
//     zero. json tags are ignored. To rename a field and keep its state, tag it
//     with the old name: `cbor:"OldName"`.
//   - A nil pointer, slice or map is null. A pointer to something that can itself
//     be null is an array of one.
//   - A map's entries are sorted by their bytes, so equal values encode alike.
//   - A string is text, or bytes if it is not UTF-8.
//   - A time.Time is an array of Unix seconds, nanoseconds and, unless it is in
//     UTC, the zone's offset in seconds. The zone's name is not kept.
//   - A Protobuf message is bytes in its own encoding, in a program that imports
//     package protobuf.
//   - A type with MarshalCBOR and UnmarshalCBOR methods is what they make it. A
//     type that these rules cannot carry, such as a struct with unexported
//     fields, uses its own MarshalBinary, GobEncode or MarshalText, with the
//     inverse method.
//
// Values may nest 100,000 deep. Items of indefinite length are not supported.
func CBOR[T any]() Codec[T] {
	t := reflect.TypeFor[T]()
	root, flaw := cborCompiler{}.compile(t, "")
	return &cborCodec[T]{root: root, refusal: flaw.refuse("CBOR", t)}
}

type cborCodec[T any] struct {
	root    *coder
	refusal error

	// A value escapes through the coders' pointers, so Append borrows a place for it.
	places sync.Pool
}

func (c *cborCodec[T]) borrow() *T {
	if place, ok := c.places.Get().(*T); ok {
		return place
	}
	return new(T)
}

func (c *cborCodec[T]) giveBack(place *T) {
	var zero T
	*place = zero
	c.places.Put(place)
}

func (c *cborCodec[T]) Check() error { return c.refusal }

func (c *cborCodec[T]) Append(dst []byte, v T) ([]byte, error) {
	if c.refusal != nil {
		return dst, c.refusal
	}
	place := c.borrow()
	*place = v
	out, err := c.root.encode(dst, unsafe.Pointer(place), 0)
	if c.giveBack(place); err != nil {
		return dst, fmt.Errorf("codec: encoding %v as CBOR: %w", reflect.TypeFor[T](), err)
	}
	return out, nil
}

func (c *cborCodec[T]) Decode(data []byte) (T, error) {
	var v, zero T
	if c.refusal != nil {
		return zero, c.refusal
	}
	err := wellFormed(data)
	if err == nil {
		_, err = c.root.decode(data, unsafe.Pointer(&v), 0)
	}
	if err != nil {
		return zero, fmt.Errorf("codec: decoding %v from CBOR: %w", reflect.TypeFor[T](), err)
	}
	return v, nil
}

// A coder encodes and decodes the value of one type at p. decode is given
// well-formed input and a zero value, and returns the input after the item.
type coder struct {
	encode func(dst []byte, p unsafe.Pointer, depth int) ([]byte, error)
	decode func(src []byte, p unsafe.Pointer, depth int) ([]byte, error)
}

// cborCompiler holds the coders of the types met so far. A recursive type finds
// its own there before it is filled in.
type cborCompiler map[reflect.Type]*coder

func (c cborCompiler) compile(t reflect.Type, path string) (*coder, *flaw) {
	if known := c[t]; known != nil {
		return known, nil
	}
	result := new(coder)
	c[t] = result
	var f *flaw
	switch {
	case isTime(t):
		*result = timeCoder
	case message.Is(t):
		*result, f = messageCoder(t, path)
	case cborMethods.belongTo(t):
		*result = cborMethods.coder(t)
	default:
		// The fields come first, because marshaling methods may round or omit.
		// The attempt works on a copy, so that failure leaves no half-made coders.
		attempt := maps.Clone(c)
		if *result, f = attempt.byKind(t, path); f == nil {
			maps.Copy(c, attempt)
		} else if m := fallbackMethods(t); m != nil {
			*result, f = m.coder(t), nil
		}
	}
	return result, f
}

// isTime reports whether t is time.Time or a type defined from it.
func isTime(t reflect.Type) bool { return t.ConvertibleTo(reflect.TypeFor[time.Time]()) }

func (c cborCompiler) byKind(t reflect.Type, path string) (coder, *flaw) {
	if scalar, ok := scalarCoders[t.Kind()]; ok {
		return scalar, nil
	}
	switch t.Kind() {
	case reflect.Struct:
		return c.structure(t, path)
	case reflect.Pointer:
		return c.pointer(t, path)
	case reflect.Slice:
		return c.slice(t, path)
	case reflect.Array:
		return c.array(t, path)
	case reflect.Map:
		return c.mapping(t, path)
	}
	return coder{}, kindFlaw(t, path)
}
