package codec

// Default returns the codec for topics. Strings, byte slices, bools and
// numbers, and types defined from them, use Kafka's encodings. Everything else
// uses [JSON]. It refuses a type that would not survive the trip.
func Default[T any]() (Codec[T], error) { return basicOr(JSON[T]) }

// State returns the codec for state. Strings, byte slices, bools and numbers,
// and types defined from them, use Kafka's encodings. Everything else uses
// [CBOR]. It refuses a type that would not come back as it was.
func State[T any]() (Codec[T], error) { return basicOr(CBOR[T]) }

func basicOr[T any](fallback func() Codec[T]) (Codec[T], error) {
	if c := basic[T](); c != nil {
		return c, nil
	}
	c := fallback()
	if err := Check(c); err != nil {
		return nil, err
	}
	return c, nil
}

// Check says why a codec would lose part of a T, could not decode one, or is set
// up wrongly. A codec tells that by a method Check() error, as those from [JSON],
// [CBOR] and [Migrate] do. A topology refuses a codec that fails it.
func Check[T any](c Codec[T]) error {
	if c, ok := c.(interface{ Check() error }); ok {
		return c.Check()
	}
	return nil
}
