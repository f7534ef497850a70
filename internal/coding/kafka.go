package coding

import (
	"encoding/binary"
	"fmt"
	"reflect"

	"github.com/millrace-streams/millrace/internal/types"
)

// A kafkaCodec has the encodings of Kafka's own serializers. A number is its bits,
// big-endian, and an int or uint has 8 bytes whatever the platform's word size.
type kafkaCodec struct {
	typ   reflect.Type
	kind  reflect.Kind
	width int // of the encoding, if that is fixed
}

// kafkaCodecOf returns nil if Kafka has no encoding of t.
func kafkaCodecOf(t reflect.Type) *kafkaCodec {
	switch k := t.Kind(); {
	case k == reflect.String || k == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return &kafkaCodec{t, k, 0}
	case k == reflect.Int:
		return &kafkaCodec{t, k, 8}
	case k == reflect.Uint || k == reflect.Uintptr:
		return &kafkaCodec{t, reflect.Uint, 8}
	case k >= reflect.Bool && k <= reflect.Float64:
		return &kafkaCodec{t, k, int(t.Size())}
	}
	return nil
}

func (c *kafkaCodec) Append(dst []byte, v types.Ptr) ([]byte, error) {
	switch c.kind {
	case reflect.String:
		return append(dst, *(*string)(v)...), nil
	case reflect.Slice: // There is no way to write nil, which comes back empty.
		return append(dst, *(*[]byte)(v)...), nil
	case reflect.Bool, reflect.Int8, reflect.Uint8:
		return append(dst, *(*byte)(v)), nil
	case reflect.Int16, reflect.Uint16:
		return binary.BigEndian.AppendUint16(dst, *(*uint16)(v)), nil
	case reflect.Int32, reflect.Uint32, reflect.Float32:
		return binary.BigEndian.AppendUint32(dst, *(*uint32)(v)), nil
	case reflect.Int:
		return binary.BigEndian.AppendUint64(dst, uint64(*(*int)(v))), nil
	case reflect.Uint:
		return binary.BigEndian.AppendUint64(dst, uint64(*(*uint)(v))), nil
	}
	return binary.BigEndian.AppendUint64(dst, *(*uint64)(v)), nil
}

// Decode leaves v as it is if it fails.
func (c *kafkaCodec) Decode(data []byte, v types.Ptr) error {
	if c.width != 0 && len(data) != c.width {
		return fmt.Errorf("codec: got %d bytes, but Kafka's encoding of %v has %d; if the data is text or JSON, use codec.JSON", len(data), c.typ, c.width)
	}
	switch c.kind {
	case reflect.String:
		*(*string)(v) = string(data)
	case reflect.Slice:
		*(*[]byte)(v) = append([]byte{}, data...)
	case reflect.Bool, reflect.Int8, reflect.Uint8:
		if c.kind == reflect.Bool && data[0] > 1 {
			return fmt.Errorf("codec: got the byte %#02x, but Kafka's encoding of %v is 0 or 1", data[0], c.typ)
		}
		*(*byte)(v) = data[0]
	case reflect.Int16, reflect.Uint16:
		*(*uint16)(v) = binary.BigEndian.Uint16(data)
	case reflect.Int32, reflect.Uint32, reflect.Float32:
		*(*uint32)(v) = binary.BigEndian.Uint32(data)
	case reflect.Int, reflect.Uint:
		u := binary.BigEndian.Uint64(data)
		if c.kind == reflect.Int && uint64(int(u)) != u || c.kind == reflect.Uint && uint64(uint(u)) != u {
			return fmt.Errorf("codec: %#x does not fit %v on this platform; use a 64-bit type", u, c.typ)
		}
		*(*uint)(v) = uint(u)
	default:
		*(*uint64)(v) = binary.BigEndian.Uint64(data)
	}
	return nil
}
