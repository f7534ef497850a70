package codec

import "github.com/fxamacker/cbor/v2"

// CBOR returns a codec for the binary format of RFC 8949.
func CBOR[T any]() Codec[T] { return &cborCodec[T]{} }

type cborCodec[T any] struct{ refusal error }

var cborMode, _ = cbor.EncOptions{Time: cbor.TimeRFC3339Nano}.EncMode()

func (c *cborCodec[T]) Append(dst []byte, v T) ([]byte, error) {
	b, err := cborMode.Marshal(&v)
	return append(dst, b...), err
}

func (c *cborCodec[T]) Decode(data []byte) (v T, err error) {
	err = cbor.Unmarshal(data, &v)
	return v, err
}
