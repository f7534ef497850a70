package millrace

import (
	"context"
	"fmt"
	"io"
	"strconv"
)

// A Backend is where a runtime keeps the working state of stores.
type Backend int

const (
	// Auto is Memory for as long as the state fits in the runtime's MemoryBytes.
	// A task whose state outgrows that moves it to disk, and goes on as LSM.
	Auto Backend = iota

	// Memory keeps all state as decoded values on the Go heap, however large it grows.
	Memory

	// LSM keeps the values in use decoded, and the rest on local disk in a
	// log-structured merge tree.
	LSM
)

// String returns "auto", "memory" or "lsm".
func (b Backend) String() string {
	switch b {
	case Auto:
		return "auto"
	case Memory:
		return "memory"
	case LSM:
		return "lsm"
	}
	return "Backend(" + strconv.Itoa(int(b)) + ")"
}

// MarshalText implements [encoding.TextMarshaler].
func (b Backend) MarshalText() ([]byte, error) { return []byte(b.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler], for flags and settings.
func (b *Backend) UnmarshalText(text []byte) error {
	for _, known := range []Backend{Auto, Memory, LSM} {
		if string(text) == known.String() {
			*b = known
			return nil
		}
	}
	return fmt.Errorf("there is no backend %q; use auto, memory or lsm", text)
}

// A Bucket is an object store for checkpoints or a savepoint: a flat set of named
// objects, safe for concurrent use. Package cloud has those of the big clouds.
//
// A write must be durable, and seen by every reader, when it returns. Calls and
// readers must give up when their context ends. The runtime adds deadlines, and
// tries a failed call again unless the error is [io/fs.ErrPermission].
type Bucket interface {
	// Put stores what r yields. It may be repeated, with the same content.
	Put(ctx context.Context, name string, r io.Reader) error

	// PutIfAbsent stores data in one step, or fails with [io/fs.ErrExist].
	PutIfAbsent(ctx context.Context, name string, data []byte) error

	// Get opens an object, or fails with [io/fs.ErrNotExist].
	Get(ctx context.Context, name string) (io.ReadCloser, error)

	// List returns every name, in any order.
	List(ctx context.Context) ([]string, error)

	// Delete removes an object. A missing one is no error.
	Delete(ctx context.Context, name string) error

	Close() error
}
