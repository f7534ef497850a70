// Package codec turns keys and values into bytes, for topics and for state.
package codec

import "errors"

// ErrUnavailable marks an error that is no fault of the value in hand, such as
// a schema registry that cannot be reached. It stops the job, whatever the
// failure policy, because skipping would lose good records.
var ErrUnavailable = errors.New("the codec is unavailable")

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
