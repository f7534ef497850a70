// Package codec turns keys and values into bytes, for topics and for state.
package codec

import (
	"errors"

	"github.com/millrace-streams/millrace/internal/coding"
	"github.com/millrace-streams/millrace/internal/types"
)

// ErrUnavailable marks an error that is no fault of the value in hand, such as
// a schema registry that cannot be reached or may be the wrong one. It stops the
// job, whatever the failure policy, because skipping would lose good records.
var ErrUnavailable = errors.New("the codec is unavailable")

// ErrTombstone is returned by the Decode of a topic's ValueCodec for a value that stands
// for a delete, such as a change event. The record is then read as if it had no value.
var ErrTombstone = errors.New("the value stands for a delete")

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

// Default returns the codec for topics. Strings, byte slices, bools and
// numbers, and types defined from them, use Kafka's encodings. Everything else
// uses [JSON]. It refuses a type that would not survive the trip.
func Default[T any]() (Codec[T], error) { return checked[T](coding.Default) }

// State returns the codec for state. Strings, byte slices, bools and numbers,
// and types defined from them, use Kafka's encodings. Everything else uses
// [CBOR]. It refuses a type that would not come back as it was.
func State[T any]() (Codec[T], error) { return checked[T](coding.State) }

func checked[T any](build func(*types.Type) (types.Codec, error)) (Codec[T], error) {
	t := types.Of[T]()
	c, err := build(t)
	if err != nil {
		return nil, err
	}
	return coding.NewTyped[T](t, c), nil
}

// Check says why a codec would lose part of a T, could not decode one, or is set
// up wrongly. A codec tells that by a method Check() error, as those from [JSON],
// [CBOR] and [Migrate] do. A topology refuses a codec that fails it.
func Check[T any](c Codec[T]) error { return coding.Check(c) }

// CBOR returns a codec for the binary format of RFC 8949, laid out so that a
// value comes back as it was. [Check] says whether it can carry a T; if not,
// every call fails.
//
//   - A struct is a map from its Go field names, with an embedded struct as a
//     field like any other. Decoding skips unknown fields and leaves missing ones
//     zero. json tags are ignored. To rename a field and keep its state, tag it
//     with the old name: `cbor:"OldName"`.
//   - A nil pointer, slice or map is null. A pointer to something that can itself
//     be null is an array of one.
//   - A map's entries are sorted by their bytes, so equal values encode alike.
//   - A string is text, or bytes if it is not UTF-8.
//   - A time.Time is an array of Unix seconds, nanoseconds and, unless it is in
//     UTC, the zone's offset in seconds. The zone's name is not kept.
//   - A Protobuf message is bytes in its own encoding, in a program that imports
//     package protobuf.
//   - A type with MarshalCBOR and UnmarshalCBOR methods is what they make it. A
//     type that these rules cannot carry, such as a struct with unexported
//     fields, uses its own MarshalBinary, GobEncode or MarshalText, with the
//     inverse method.
//
// Values may nest 100,000 deep. Items of indefinite length are not supported.
func CBOR[T any]() Codec[T] {
	t := types.Of[T]()
	return coding.NewTyped[T](t, coding.CBOR(t))
}

// Migrate returns a codec for a store whose values were once of type Old. When
// a job starts from state that was saved that way, every value is converted,
// once. From then on the result is the codec to, so it can stay in the program.
//
// A nil from or to stands for that type's [State] codec. To migrate from any of
// several types, pass one Migrate as the to of another. convert may be called
// more than once for a value.
func Migrate[Old, New any](from Codec[Old], to Codec[New], convert func(Old) (New, error)) Codec[New] {
	m := coding.Migration{Old: types.Of[Old](), New: types.Of[New](), From: coding.Erase(from), To: coding.Erase(to)}
	if convert != nil {
		m.Convert = func(old, v types.Ptr) (err error) {
			*(*New)(v), err = convert(*(*Old)(old))
			return err
		}
	}
	return coding.NewTyped[New](m.New, m.Codec())
}
