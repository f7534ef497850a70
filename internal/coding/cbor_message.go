package coding

import (
	"fmt"
	"reflect"
	"unsafe"

	"github.com/millrace-streams/millrace/internal/message"
)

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
