package codec

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/fxamacker/cbor/v2"
)

type order struct {
	ID, Quantity int64
	Item, Buyer  string
	Price        float64
	At           time.Time
	Tags         []string
}

// library adapts a pair of functions, for comparison.
type library struct {
	marshal   func(any) ([]byte, error)
	unmarshal func([]byte, any) error
}

func (l library) Append(dst []byte, v order) ([]byte, error) {
	b, err := l.marshal(&v)
	return append(dst, b...), err
}

func (l library) Decode(data []byte) (v order, err error) {
	err = l.unmarshal(data, &v)
	return v, err
}

func BenchmarkOrder(b *testing.B) {
	v := order{123456, 3, "pizza", "customer-4711", 12.5, time.Unix(1.8e9, 5e6).UTC(), []string{"hot", "large"}}
	for _, c := range []struct {
		name string
		Codec[order]
	}{
		{"JSON", JSON[order]()},
		{"stdlib", library{json.Marshal, json.Unmarshal}},
		{"CBOR", CBOR[order]()},
		{"fxamacker", library{cbor.Marshal, cbor.Unmarshal}},
	} {
		data := mustAppend(b, c, v)
		b.Run("Append/"+c.name, func(b *testing.B) {
			for b.Loop() {
				data, _ = c.Append(data[:0], v)
			}
		})
		b.Run("Decode/"+c.name, func(b *testing.B) {
			for b.Loop() {
				_, _ = c.Decode(data)
			}
		})
	}
}
