package types

import (
	"bytes"
	"reflect"
	"unsafe"
)

// AppendKafkaKey appends Kafka's encoding of a key of type t, given its encoding
// as a [Key]. A type that Kafka has no encoding for keeps the one that it has.
func AppendKafkaKey(dst []byte, t reflect.Type, ordered []byte) []byte {
	if t.Kind() == reflect.String {
		for text := ordered[:len(ordered)-2]; ; text = text[1:] {
			zero := bytes.IndexByte(text, 0)
			if zero < 0 {
				return append(dst, text...)
			}
			dst, text = append(dst, text[:zero+1]...), text[zero+1:]
		}
	}
	dst = append(dst, ordered...)
	flip(dst[len(dst)-len(ordered):], t.Kind(), 0)
	return dst
}

// AppendOrderedKey is the inverse of [AppendKafkaKey]. It reports false if the key
// has the wrong length for its type.
func AppendOrderedKey(dst []byte, t reflect.Type, key []byte) ([]byte, bool) {
	switch {
	case t.Kind() == reflect.String:
		return appendString(dst, unsafe.String(unsafe.SliceData(key), len(key))), true
	case isScalar(t) && len(key) != encodedWidth(t):
		return dst, false
	}
	dst = append(dst, key...)
	flip(dst[len(dst)-len(key):], t.Kind(), 0x80)
	return dst, true
}

// flip turns a number from one encoding into the other. negative is the top bit
// that a negative float has in the first.
func flip(number []byte, k reflect.Kind, negative byte) {
	switch isFloat := k == reflect.Float32 || k == reflect.Float64; {
	case isFloat && number[0]&0x80 == negative:
		for i := range number {
			number[i] ^= 0xff
		}
	case isFloat || isSigned(k):
		number[0] ^= 0x80
	}
}
