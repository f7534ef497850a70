package codec

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/millrace-streams/millrace/internal/schema"
)

// Migrate returns a codec for a store whose values were once of type Old. When
// a job starts from state that was saved that way, every value is converted,
// once. From then on the result is the codec to, so it can stay in the program.
//
// A nil from or to stands for that type's [State] codec. To migrate from any of
// several types, pass one Migrate as the to of another. convert may be called
// more than once for a value.
func Migrate[Old, New any](from Codec[Old], to Codec[New], convert func(Old) (New, error)) Codec[New] {
	from, fromErr := orState(schema.ForState(from))
	to, toErr := orState(to)
	m := &migrating[New]{Codec: to, refusal: cmp.Or(toErr, fromErr)}
	if convert == nil {
		m.refusal = fmt.Errorf("codec: Migrate from %T was given no function to convert with; pass one", *new(Old))
	}
	if inner, ok := to.(*migrating[New]); ok {
		m.upgrades = inner.Upgrades()
	}
	m.upgrades = append(m.upgrades, schema.Upgrade[New]{From: schema.OfCodec(from), Decode: func(data []byte) (v New, err error) {
		old, err := from.Decode(data)
		if err != nil {
			return v, err
		}
		return convert(old)
	}})
	return m
}

func orState[T any](c Codec[T]) (Codec[T], error) {
	if c == nil {
		if c = basic[T](); c == nil {
			c = CBOR[T]()
		}
	}
	return c, Check(c)
}

type migrating[T any] struct {
	Codec[T]
	upgrades []schema.Upgrade[T]
	refusal  error
}

func (m *migrating[T]) Check() error { return m.refusal }

func (m *migrating[T]) ForState() Codec[T] {
	return &migrating[T]{schema.ForState(m.Codec), m.upgrades, m.refusal}
}

func (m *migrating[T]) Layout() schema.Layout { return schema.OfCodec(m.Codec) }

func (m *migrating[T]) Upgrades() []schema.Upgrade[T] {
	return slices.Clone(m.upgrades)
}
