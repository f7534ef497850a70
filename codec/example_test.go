package codec_test

import (
	"fmt"
	"log"
	"math"

	"github.com/millrace-streams/millrace/codec"
)

// An int64 is written as Kafka's LongSerializer writes it.
func ExampleDefault() {
	numbers, err := codec.Default[int64]()
	if err != nil {
		log.Fatal(err)
	}
	data, err := numbers.Append(nil, 258)
	fmt.Printf("%x %v\n", data, err)
	// Output: 0000000000000102 <nil>
}

// For a topic whose numbers are text.
func ExampleJSON() {
	fmt.Println(codec.JSON[int64]().Decode([]byte("258")))
	// Output: 258 <nil>
}

// A field can be renamed and keep its state.
func ExampleCBOR() {
	type before struct{ Sum int64 }
	type after struct {
		Total int64 `cbor:"Sum"`
		Count int64
	}
	data, err := codec.CBOR[before]().Append(nil, before{Sum: 7})
	if err != nil {
		log.Fatal(err)
	}
	v, err := codec.CBOR[after]().Decode(data)
	fmt.Printf("%+v %v\n", v, err)
	// Output: {Total:7 Count:0} <nil>
}

func ExampleCheck() {
	type event struct{ Detail any }
	fmt.Println(codec.Check(codec.JSON[event]()))
	// Output: codec: JSON cannot carry codec_test.event: field Detail is an interface (interface {}), so decoding cannot know its type; use a concrete type, or supply your own codec
}

// Euros become cents. Given as a store's Codec, it converts the saved values when
// the job starts, and is otherwise the codec of the new type.
func ExampleMigrate() {
	cents := codec.Migrate(nil, nil, func(euros float64) (int64, error) { return int64(math.Round(euros * 100)), nil })

	data, err := cents.Append(nil, 850)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(cents.Decode(data))
	// Output: 850 <nil>
}
