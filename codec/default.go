package codec

import (
	"github.com/millrace-streams/millrace/internal/coding"
	"github.com/millrace-streams/millrace/internal/types"
)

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
func Check[T any](c Codec[T]) error { return coding.CheckAny(c) }
