package coding

import (
	"bytes"
	"encoding"
	"fmt"
	"reflect"
	"unsafe"

	"github.com/millrace-streams/millrace/internal/message"
)

// methods is a pair of methods by which a type encodes and decodes itself.
type methods struct {
	marshaler, unmarshaler reflect.Type
	marshal                func(ptr reflect.Value) ([]byte, error)
	unmarshal              func(ptr reflect.Value, data []byte) error
}

func methodsOf[M, U any](marshal func(M) ([]byte, error), unmarshal func(U, []byte) error) *methods {
	return &methods{
		marshaler:   reflect.TypeFor[M](),
		unmarshaler: reflect.TypeFor[U](),
		marshal:     func(ptr reflect.Value) ([]byte, error) { return marshal(ptr.Interface().(M)) },
		unmarshal:   func(ptr reflect.Value, data []byte) error { return unmarshal(ptr.Interface().(U), data) },
	}
}

type (
	cborMarshaler   interface{ MarshalCBOR() ([]byte, error) }
	cborUnmarshaler interface{ UnmarshalCBOR([]byte) error }
	gobEncoder      interface{ GobEncode() ([]byte, error) }
	gobDecoder      interface{ GobDecode([]byte) error }
)

var (
	cborMethods = methodsOf(cborMarshaler.MarshalCBOR, cborUnmarshaler.UnmarshalCBOR)

	// The most exact come first: the text of a big.Float drops its precision.
	byteMethods = []*methods{
		methodsOf(encoding.BinaryMarshaler.MarshalBinary, encoding.BinaryUnmarshaler.UnmarshalBinary),
		methodsOf(gobEncoder.GobEncode, gobDecoder.GobDecode),
		methodsOf(encoding.TextMarshaler.MarshalText, encoding.TextUnmarshaler.UnmarshalText),
	}
)

// fallbackMethods returns the methods for a t whose fields cannot be coded, or nil.
func fallbackMethods(t reflect.Type) *methods {
	for _, m := range byteMethods {
		if m.belongTo(t) {
			return m
		}
	}
	return nil
}

// belongTo reports whether t has both methods, and not from an embedded field.
func (m *methods) belongTo(t reflect.Type) bool {
	for _, iface := range []reflect.Type{m.marshaler, m.unmarshaler} {
		if !has(t, iface) {
			return false
		}
		if _, borrowed := lender(t, iface); borrowed {
			return false
		}
	}
	return true
}

// coder writes the result of MarshalCBOR as it is, and any other as bytes.
func (m *methods) coder(t reflect.Type) coder {
	raw := m == cborMethods
	return coder{
		callsMethods: true,
		encode: func(dst []byte, p unsafe.Pointer, _ int) ([]byte, error) {
			b, err := m.marshal(reflect.NewAt(t, p))
			if raw && err == nil {
				err = wellFormed(b)
			}
			switch {
			case err != nil:
				return nil, fmt.Errorf("%s of %v: %w", m.marshaler.Method(0).Name, t, err)
			case raw:
				return append(dst, b...), nil
			}
			return appendBytes(dst, b), nil
		},
		decode: func(src []byte, p unsafe.Pointer, _ int) (rest []byte, err error) {
			var b []byte
			if raw {
				rest, err = skip(src)
				b = src[:len(src)-len(rest)]
			} else {
				b, rest, err = readString(src)
			}
			if err != nil {
				return nil, err
			}
			// The method gets a copy, in case it keeps it.
			if err := m.unmarshal(reflect.NewAt(t, p), bytes.Clone(b)); err != nil {
				return nil, fmt.Errorf("%s of %v: %w", m.unmarshaler.Method(0).Name, t, err)
			}
			return rest, nil
		},
	}
}

// messageCoder keeps a Protobuf message as a byte string in its own encoding.
func messageCoder(t reflect.Type, path string) (coder, *flaw) {
	if message.Append == nil {
		return coder{}, &flaw{path, "is a Protobuf message", `import "github.com/millrace-streams/millrace/codec/protobuf", if only as _`}
	}
	return coder{
		callsMethods: true,
		encode: func(dst []byte, p unsafe.Pointer, _ int) ([]byte, error) {
			b, err := message.Append(nil, reflect.NewAt(t, p).Interface())
			if err != nil {
				return nil, fmt.Errorf("message %v: %w", t, err)
			}
			return appendBytes(dst, b), nil
		},
		decode: func(src []byte, p unsafe.Pointer, _ int) ([]byte, error) {
			b, rest, err := readString(src)
			if err == nil {
				err = message.Decode(b, reflect.NewAt(t, p).Interface())
			}
			return rest, err
		},
	}, nil
}
