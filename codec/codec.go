// Package codec turns keys and values into bytes, for topics and for state.
package codec

import "errors"

// ErrUnavailable marks an error that is no fault of the value in hand, such as
// a schema registry that cannot be reached or may be the wrong one. It stops the
// job, whatever the failure policy, because skipping would lose good records.
var ErrUnavailable = errors.New("the codec is unavailable")

// A Codec encodes and decodes values of one type. It must be safe for
// concurrent use.
//
// The interface will not grow. A codec may also have these methods:
//
//	// Format names the encoding. A snapshot records it for each store, and refuses
//	// to be read with another. The default is the name of the codec's type.
//	Format() string
//
//	// Check reports a mistake in the codec's setup. See the function Check.
//	Check() error
type Codec[T any] interface {
	// Append appends the encoding of v to dst.
	Append(dst []byte, v T) ([]byte, error)

	// Decode decodes all of data. The result must not point into data.
	Decode(data []byte) (T, error)
}
