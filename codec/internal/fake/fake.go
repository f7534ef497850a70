// Package fake gives the codecs' tests a Schema Registry in memory.
package fake

import (
	"encoding/binary"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/millrace-streams/millrace/codec/registry"
)

// A Registry counts its requests, and can be made to fail them.
type Registry struct {
	*srfake.Registry
	Requests atomic.Int64
	Status   atomic.Int64 // if not zero, the answer to everything
	tb       testing.TB
}

// New starts a Registry on the loopback interface, until the test ends.
func New(tb testing.TB) *Registry {
	r := &Registry{Registry: srfake.New(), tb: tb}
	tb.Cleanup(r.Close)
	r.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		r.Requests.Add(1)
		status := r.Status.Load()
		if status != 0 {
			w.WriteHeader(int(status))
		}
		return status != 0
	})
	return r
}

// Config is that of a client that gives up at once.
func (r *Registry) Config() registry.Config {
	return registry.Config{URLs: []string{r.URL()}, RetryFor: time.Nanosecond, Logger: slog.New(slog.DiscardHandler)}
}

// Client returns a new client with the Config.
func (r *Registry) Client() *registry.Client { return registry.New(r.Config()) }

// Record registers a schema, and frames a payload with its id.
func (r *Registry) Record(subject string, schema sr.Schema, payload ...byte) []byte {
	r.tb.Helper()
	id, _, err := r.RegisterSchema(subject, schema)
	if err != nil {
		r.tb.Fatal(err)
	}
	return append(binary.BigEndian.AppendUint32([]byte{0}, uint32(id)), payload...)
}

// Must panics with an error, which fails the test.
func Must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// WantError fails the test unless err has all the parts.
func WantError(tb testing.TB, err error, parts ...string) {
	tb.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			tb.Errorf("got the error %v, want one with %q", err, part)
		}
	}
}

// ForJava returns a function that leaves a file for conformance/codecs/run, and
// skips the test if that did not start it.
func ForJava(tb testing.TB) func(name string, content []byte) {
	dir := os.Getenv("MILLRACE_PAYLOADS")
	if dir == "" {
		tb.Skip("conformance/codecs/run runs this")
	}
	return func(name string, content []byte) {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			tb.Fatal(err)
		}
	}
}
