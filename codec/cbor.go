package codec

import (
	"github.com/millrace-streams/millrace/internal/coding"
	"github.com/millrace-streams/millrace/internal/types"
)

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
