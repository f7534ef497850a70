package codec

import (
	"encoding/binary"
	"fmt"
	"reflect"
	"unsafe"
)

// basic returns the codec for Kafka's encoding of T, or nil if there is none.
func basic[T any]() Codec[T] {
	switch t := reflect.TypeFor[T](); t.Kind() {
	case reflect.String:
		return stringCodec[T]{}
	case reflect.Slice:
		if t.Elem().Kind() == reflect.Uint8 {
			return bytesCodec[T]{}
		}
	case reflect.Bool:
		return boolCodec[T]{}
	case reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64, reflect.Float32, reflect.Float64,
		reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64:
		return numberCodec[T]{}
	case reflect.Int:
		return wordCodec[T, int]{}
	case reflect.Uint, reflect.Uintptr:
		return wordCodec[T, uint]{}
	}
	return nil
}

// as reinterprets v as a U, which must have the same layout.
func as[U, T any](v T) U { return *(*U)(unsafe.Pointer(&v)) }

func lengthError[T any](got, want int) error {
	return fmt.Errorf("codec: got %d bytes, but Kafka's encoding of %v has %d; if the data is text or JSON, use codec.JSON",
		got, reflect.TypeFor[T](), want)
}

type stringCodec[T any] struct{ kafkaLayout[T] }

func (stringCodec[T]) Append(dst []byte, v T) ([]byte, error) {
	return append(dst, as[string](v)...), nil
}

func (stringCodec[T]) Decode(data []byte) (T, error) { return as[T](string(data)), nil }

// bytesCodec has no way to write nil, which comes back empty.
type bytesCodec[T any] struct{ kafkaLayout[T] }

func (bytesCodec[T]) Append(dst []byte, v T) ([]byte, error) {
	return append(dst, as[[]byte](v)...), nil
}

func (bytesCodec[T]) Decode(data []byte) (T, error) { return as[T](append([]byte{}, data...)), nil }

type boolCodec[T any] struct{ kafkaLayout[T] }

func (boolCodec[T]) Append(dst []byte, v T) ([]byte, error) { return append(dst, as[byte](v)), nil }

func (boolCodec[T]) Decode(data []byte) (v T, err error) {
	if len(data) != 1 {
		return v, lengthError[T](len(data), 1)
	}
	if data[0] > 1 {
		return v, fmt.Errorf("codec: got the byte %#02x, but Kafka's encoding of %v is 0 or 1", data[0], reflect.TypeFor[T]())
	}
	return as[T](data[0]), nil
}

// numberCodec writes a number's bits, big-endian. The compiler knows the size
// of each T, so the switches cost nothing.
type numberCodec[T any] struct{ kafkaLayout[T] }

func (numberCodec[T]) Append(dst []byte, v T) ([]byte, error) {
	switch unsafe.Sizeof(v) {
	case 1:
		return append(dst, as[byte](v)), nil
	case 2:
		return binary.BigEndian.AppendUint16(dst, as[uint16](v)), nil
	case 4:
		return binary.BigEndian.AppendUint32(dst, as[uint32](v)), nil
	}
	return binary.BigEndian.AppendUint64(dst, as[uint64](v)), nil
}

func (numberCodec[T]) Decode(data []byte) (v T, err error) {
	if size := int(unsafe.Sizeof(v)); len(data) != size {
		return v, lengthError[T](len(data), size)
	}
	switch unsafe.Sizeof(v) {
	case 1:
		return as[T](data[0]), nil
	case 2:
		return as[T](binary.BigEndian.Uint16(data)), nil
	case 4:
		return as[T](binary.BigEndian.Uint32(data)), nil
	}
	return as[T](binary.BigEndian.Uint64(data)), nil
}

// wordCodec writes 8 bytes whatever the platform's word size.
type wordCodec[T any, W int | uint] struct{ kafkaLayout[T] }

func (wordCodec[T, W]) Append(dst []byte, v T) ([]byte, error) {
	return binary.BigEndian.AppendUint64(dst, uint64(as[W](v))), nil
}

func (wordCodec[T, W]) Decode(data []byte) (v T, err error) {
	if len(data) != 8 {
		return v, lengthError[T](len(data), 8)
	}
	u := binary.BigEndian.Uint64(data)
	if uint64(W(u)) != u {
		return v, fmt.Errorf("codec: %#x does not fit %v on this platform; use a 64-bit type", u, reflect.TypeFor[T]())
	}
	return as[T](W(u)), nil
}
