package registry_test

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/millrace-streams/millrace/codec/jsonschema"
	"github.com/millrace-streams/millrace/codec/registry"
)

// Codecs share a Client, and one that only reads needs nothing else.
func ExampleNew() {
	server := srfake.New() // in place of a real registry
	defer server.Close()

	schemas := registry.New(registry.Config{URLs: []string{server.URL()}})
	writer := jsonschema.New[int](jsonschema.Options{Registry: schemas, Subject: "counts-value", Schema: `{"type": "integer"}`})
	reader := jsonschema.New[int](jsonschema.Options{Registry: schemas})

	data, _ := writer.Append(nil, 7)
	fmt.Println(reader.Decode(data))
	// Output: 7 <nil>
}
