package types

import (
	"bytes"
	"reflect"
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
	switch k := t.Kind(); {
	case k == reflect.String:
		for {
			zero := bytes.IndexByte(key, 0)
			if zero < 0 {
				return append(append(dst, key...), 0, 1), true
			}
			dst, key = append(append(dst, key[:zero+1]...), 0xff), key[zero+1:]
		}
	case k == reflect.Int || k == reflect.Uint || k == reflect.Uintptr:
		if len(key) != 8 {
			return dst, false
		}
	case isScalar(t) && len(key) != int(t.Size()):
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
