package codec

import "encoding/json"

// JSON returns a codec that follows the rules of [encoding/json].
func JSON[T any]() Codec[T] { return &jsonCodec[T]{} }

type jsonCodec[T any] struct{ refusal error }

func (c *jsonCodec[T]) Append(dst []byte, v T) ([]byte, error) {
	b, err := json.Marshal(&v)
	return append(dst, b...), err
}

func (c *jsonCodec[T]) Decode(data []byte) (v T, err error) {
	err = json.Unmarshal(data, &v)
	return v, err
}
