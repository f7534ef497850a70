package jsonschema_test

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/millrace-streams/millrace/codec/jsonschema"
	"github.com/millrace-streams/millrace/codec/registry"
)

// The first record that is written registers the schema, and each starts with its id.
func ExampleNew() {
	server := srfake.New() // in place of a real registry
	defer server.Close()

	names := jsonschema.New[string](jsonschema.Options{
		Registry: registry.New(registry.Config{URLs: []string{server.URL()}}),
		Subject:  "names-value",
		Schema:   `{"type": "string"}`,
	})
	data, err := names.Append(nil, "ana")
	fmt.Printf("%q %v\n", data, err)
	fmt.Println(names.Decode(data))
	// Output:
	// "\x00\x00\x00\x00\x01\"ana\"" <nil>
	// ana <nil>
}
