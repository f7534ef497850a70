// Package codec turns keys and values into bytes, for topics and for state.
package codec

// A Codec encodes and decodes values of one type. It must be safe for
// concurrent use.
//
// A snapshot records the name of each store's codec, and refuses to be read with
// another. That is the name of the codec's type, unless it has the method
// Format() string.
type Codec[T any] interface {
	// Append appends the encoding of v to dst.
	Append(dst []byte, v T) ([]byte, error)

	// Decode decodes all of data. The result must not point into data.
	Decode(data []byte) (T, error)
}
