package protobuf_test

import (
	"fmt"
	"log"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/millrace-streams/millrace/codec/protobuf"
)

func ExampleNew() {
	durations := protobuf.New[*durationpb.Duration](protobuf.Options{})

	data, err := durations.Append(nil, &durationpb.Duration{Seconds: 90})
	if err != nil {
		log.Fatal(err)
	}
	d, err := durations.Decode(data)
	fmt.Printf("%x %v %v\n", data, d.AsDuration(), err)
	// Output: 085a 1m30s <nil>
}
