package millrace

import (
	"fmt"
	"strconv"
)

// A Backend is where a runtime keeps the working state of stores.
type Backend int

const (
	// Memory keeps all state as decoded values on the Go heap.
	Memory Backend = iota

	// LSM keeps the values in use decoded, and the rest on local disk in Pebble,
	// so that state can outgrow memory.
	LSM
)

// String returns "memory" or "lsm".
func (b Backend) String() string {
	switch b {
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
	for _, known := range []Backend{Memory, LSM} {
		if string(text) == known.String() {
			*b = known
			return nil
		}
	}
	return fmt.Errorf("there is no backend %q; use memory or lsm", text)
}
