package coding

import (
	"encoding/binary"
	"fmt"
	"math"
	"reflect"
	"time"
	"unicode/utf8"
	"unsafe"
)

var scalarCoders = map[reflect.Kind]coder{
	reflect.Bool:    coderOf(appendBool, readBool),
	reflect.String:  coderOf(appendText, readText),
	reflect.Int:     coderOf(appendInteger[int], readInteger[int]),
	reflect.Int8:    coderOf(appendInteger[int8], readInteger[int8]),
	reflect.Int16:   coderOf(appendInteger[int16], readInteger[int16]),
	reflect.Int32:   coderOf(appendInteger[int32], readInteger[int32]),
	reflect.Int64:   coderOf(appendInteger[int64], readInteger[int64]),
	reflect.Uint:    coderOf(appendInteger[uint], readInteger[uint]),
	reflect.Uint8:   coderOf(appendInteger[uint8], readInteger[uint8]),
	reflect.Uint16:  coderOf(appendInteger[uint16], readInteger[uint16]),
	reflect.Uint32:  coderOf(appendInteger[uint32], readInteger[uint32]),
	reflect.Uint64:  coderOf(appendInteger[uint64], readInteger[uint64]),
	reflect.Uintptr: coderOf(appendInteger[uintptr], readInteger[uintptr]),
	reflect.Float32: coderOf(appendFloat32, readFloat32),
	reflect.Float64: coderOf(appendFloat64, readFloat64),
}

var (
	timeCoder  = coderOf(appendTime, readTime)
	bytesCoder = coderOf(appendBytes, readBytes)
)

// coderOf makes the coder for types laid out as a T.
func coderOf[T any](write func([]byte, T) []byte, read func([]byte) (T, []byte, error)) coder {
	return coder{
		encode: func(dst []byte, p unsafe.Pointer, _ int) ([]byte, error) { return write(dst, *(*T)(p)), nil },
		decode: func(src []byte, p unsafe.Pointer, _ int) (rest []byte, err error) {
			*(*T)(p), rest, err = read(src)
			return rest, err
		},
	}
}

func appendBool(dst []byte, v bool) []byte {
	if v {
		return append(dst, itemTrue)
	}
	return append(dst, itemFalse)
}

func readBool(src []byte) (bool, []byte, error) {
	if src[0] != itemTrue && src[0] != itemFalse {
		return false, nil, mismatch(src, "a bool")
	}
	return src[0] == itemTrue, src[1:], nil
}

func appendText(dst []byte, s string) []byte {
	major := majorText
	if !utf8.ValidString(s) {
		major = majorBytes
	}
	return append(appendHead(dst, major, uint64(len(s))), s...)
}

func readText(src []byte) (string, []byte, error) {
	s, rest, err := readString(src)
	return string(s), rest, err
}

func appendBytes(dst, b []byte) []byte {
	return append(appendHead(dst, majorBytes, uint64(len(b))), b...)
}

func readBytes(src []byte) (b, rest []byte, err error) {
	b, rest, err = readString(src)
	return append([]byte{}, b...), rest, err
}

type integer interface {
	int | int8 | int16 | int32 | int64 | uint | uint8 | uint16 | uint32 | uint64 | uintptr
}

func appendInteger[T integer](dst []byte, v T) []byte {
	if v < 0 {
		return appendHead(dst, majorNegative, uint64(^v))
	}
	return appendHead(dst, majorUnsigned, uint64(v))
}

func readInteger[T integer](src []byte) (T, []byte, error) {
	major, arg, rest := readHead(src)
	v := T(arg)
	fits := v >= 0 && uint64(v) == arg
	switch major {
	case majorUnsigned:
	case majorNegative:
		v = ^v
		fits = fits && v < 0
	default:
		return 0, nil, mismatch(src, "an integer")
	}
	if !fits {
		return 0, nil, fmt.Errorf("found an integer that does not fit %v", reflect.TypeFor[T]())
	}
	return v, rest, nil
}

func appendFloat32(dst []byte, v float32) []byte {
	return binary.BigEndian.AppendUint32(append(dst, itemFloat32), math.Float32bits(v))
}

func readFloat32(src []byte) (float32, []byte, error) {
	if src[0] != itemFloat32 {
		return 0, nil, mismatch(src, "a 32-bit float")
	}
	_, bits, rest := readHead(src)
	return math.Float32frombits(uint32(bits)), rest, nil
}

func appendFloat64(dst []byte, v float64) []byte {
	return binary.BigEndian.AppendUint64(append(dst, itemFloat64), math.Float64bits(v))
}

func readFloat64(src []byte) (float64, []byte, error) {
	switch _, bits, rest := readHead(src); src[0] {
	case itemFloat64:
		return math.Float64frombits(bits), rest, nil
	case itemFloat32:
		return float64(math.Float32frombits(uint32(bits))), rest, nil
	}
	return 0, nil, mismatch(src, "a 32- or 64-bit float")
}

// appendTime writes neither of CBOR's standard forms: the text has four-digit
// years and whole-minute offsets, and the number drops the zone and nanoseconds.
func appendTime(dst []byte, t time.Time) []byte {
	if t.Location() == time.UTC {
		return appendInteger(appendInteger(append(dst, majorArray|2), t.Unix()), t.Nanosecond())
	}
	_, offset := t.Zone()
	return appendInteger(appendInteger(appendInteger(append(dst, majorArray|3), t.Unix()), t.Nanosecond()), offset)
}

func readTime(src []byte) (t time.Time, rest []byte, err error) {
	major, n, rest := readHead(src)
	if major != majorArray || n < 2 || n > 3 {
		return t, nil, mismatch(src, "a time")
	}
	var parts [3]int64
	for i := range n {
		if parts[i], rest, err = readInteger[int64](rest); err != nil {
			return t, nil, err
		}
	}
	t = time.Unix(parts[0], parts[1])
	if n == 2 {
		return t.UTC(), rest, nil
	}
	if _, local := t.Zone(); int64(local) != parts[2] {
		t = t.In(time.FixedZone("", int(parts[2])))
	}
	return t, rest, nil
}
