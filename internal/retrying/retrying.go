// Package retrying knows whether a codec is waiting for a service that is away. Such
// a wait has a limit of its own, so a runtime does not take it for a blocked function.
// It is for the whole process, because a codec does not know who calls it.
package retrying

import "sync/atomic"

var waits atomic.Int64

// Begin notes a wait, until end is called.
func Begin() (end func()) {
	waits.Add(1)
	return func() { waits.Add(-1) }
}

// Any reports whether there is a wait.
func Any() bool { return waits.Load() > 0 }
