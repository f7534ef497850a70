package codec

import (
	"encoding/json"
	"fmt"
	"reflect"

	goccy "github.com/goccy/go-json"
)

// JSON returns a codec that follows the rules of [encoding/json], struct tags
// and marshaling methods included. By those rules NaN and infinities are
// errors, and bytes of a string that are not UTF-8 become U+FFFD. [Check] says
// whether it would lose part of a T.
func JSON[T any]() Codec[T] {
	t := reflect.TypeFor[T]()
	checker := jsonChecker{seen: map[jsonSite]bool{}}
	refusal := checker.check(t, true, "").refuse("JSON", t)
	if refusal != nil || checker.quoted {
		// The faster library is tested to agree on accepted types only, and it is
		// more lenient about numbers in strings.
		return &jsonCodec[T]{json.Marshal, json.Unmarshal, refusal}
	}
	return &jsonCodec[T]{marshal: goccy.Marshal, unmarshal: goccy.Unmarshal}
}

type jsonCodec[T any] struct {
	marshal   func(any) ([]byte, error)
	unmarshal func([]byte, any) error
	refusal   error
}

func (c *jsonCodec[T]) Check() error { return c.refusal }

func (c *jsonCodec[T]) Append(dst []byte, v T) ([]byte, error) {
	b, err := c.marshal(&v)
	if err != nil {
		return dst, fmt.Errorf("codec: encoding %v as JSON: %w", reflect.TypeFor[T](), err)
	}
	return append(dst, b...), nil
}

func (c *jsonCodec[T]) Decode(data []byte) (T, error) {
	var v, zero T
	if err := c.unmarshal(data, &v); err != nil {
		return zero, fmt.Errorf("codec: decoding %v from JSON: %w", reflect.TypeFor[T](), err)
	}
	return v, nil
}
