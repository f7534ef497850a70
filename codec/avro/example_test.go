package avro_test

import (
	"fmt"
	"log"

	"github.com/millrace-streams/millrace/codec/avro"
)

func ExampleNew() {
	type Reading struct {
		Sensor  string `avro:"sensor"`
		Celsius *int32 `avro:"celsius"`
	}
	readings := avro.New[Reading](avro.Options{})

	data, err := readings.Append(nil, Reading{Sensor: "roof"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%q\n", data)
	fmt.Println(readings.Decode(data))
	// Output:
	// "\broof\x00"
	// {roof <nil>} <nil>
}
