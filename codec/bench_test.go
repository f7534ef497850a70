package codec

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/fxamacker/cbor/v2"
	goccy "github.com/goccy/go-json"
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
		{"goccy", library{goccy.Marshal, goccy.Unmarshal}},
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

// BenchmarkForeignJSON decodes what other producers write.
func BenchmarkForeignJSON(b *testing.B) {
	const fields = `"id":123456,"quantity":3,"item":"pizza","buyer":"customer-4711","price":12.5,"at":"2027-01-15T08:00:00.005Z","tags":["hot","large"]`
	for _, row := range [][2]string{
		{"lower-case", `{` + fields + `}`},
		{"shuffled", `{"At": "2027-01-15T08:00:00.005Z", "Buyer": "customer-4711", "ID": 123456, "Item": "pizza", "Price": 12.5, "Quantity": 3, "Tags": ["hot", "large"]}`},
		{"wide", `{"agent":"Mozilla/5.0 (X11; Linux x86_64) Gecko/20100101","geo":{"lat":52.52,"lon":13.405,"city":"Berlin"},"seen":[1,2,3],"test":false,` + fields + `}`},
	} {
		for name, c := range map[string]Codec[order]{"JSON": JSON[order](), "goccy": library{goccy.Marshal, goccy.Unmarshal}} {
			b.Run(row[0]+"/"+name, func(b *testing.B) {
				for data := []byte(row[1]); b.Loop(); {
					if _, err := c.Decode(data); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
