package codec

import (
	"encoding/json"
	"fmt"
	"reflect"
)

// JSON returns a codec that follows the rules of [encoding/json], struct tags
// and marshaling methods included. By those rules NaN and infinities are
// errors, and bytes of a string that are not UTF-8 become U+FFFD. [Check] says
// whether it would lose part of a T.
func JSON[T any]() Codec[T] {
	t := reflect.TypeFor[T]()
	return &jsonCodec[T]{refusal: jsonChecker{}.check(t, true, "").refuse("JSON", t)}
}

type jsonCodec[T any] struct{ refusal error }

func (*jsonCodec[T]) Append(dst []byte, v T) ([]byte, error) {
	b, err := json.Marshal(&v)
	if err != nil {
		return dst, fmt.Errorf("codec: encoding %v as JSON: %w", reflect.TypeFor[T](), err)
	}
	return append(dst, b...), nil
}

func (*jsonCodec[T]) Decode(data []byte) (T, error) {
	var v, zero T
	if err := json.Unmarshal(data, &v); err != nil {
		return zero, fmt.Errorf("codec: decoding %v from JSON: %w", reflect.TypeFor[T](), err)
	}
	return v, nil
}
