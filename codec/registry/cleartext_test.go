package registry_test

import (
	"strings"
	"testing"

	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/codec/jsonschema"
	"github.com/millrace-streams/millrace/codec/registry"
)

// A codec that is only checked makes no request.
func TestAPasswordIsNotSentInTheClear(t *testing.T) {
	for _, c := range []struct {
		url, password      string
		elsewhere, refused bool
	}{
		{"http://other.example", "hunter2", false, true},
		{"http://ann:hunter2@other.example", "", false, true},
		{"http://other.example", "hunter2", true, false},
		{"https://other.example", "hunter2", false, false},
		{"http://localhost:8081", "hunter2", false, false},
		{"http://other.example", "", false, false},
	} {
		client := registry.New(registry.Config{URLs: []string{c.url}, Password: c.password, EncryptedElsewhere: c.elsewhere})
		err := codec.Check(jsonschema.New[int](jsonschema.Options{Registry: client}))
		if (err != nil) != c.refused || c.refused && (!strings.Contains(err.Error(), "EncryptedElsewhere") || strings.Contains(err.Error(), "hunter2")) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}
