package job

import (
	"context"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/backend"
	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/state"
)

// Backends gives the tasks of one process their backends, and shares the memory
// among them. It is safe for concurrent use.
type Backends struct {
	lsm    lsm // nil on the memory backend
	budget *state.Budget
	share  int64 // of the budget, for each task
}

// lsm is a [backend.LSM]. Go compiles the methods of every generic type that a package
// can reach through fields and signatures, called or not. An interface keeps Pebble's,
// which are hundreds, out of the packages above this one, and so out of the user's.
type lsm interface {
	Open(context.Context, *checkpoint.Log, []checkpoint.Blob) (backend.Instance, error)
	Stats() backend.Stats
	Close() error
}

// NewBackends returns the Backends for so many tasks with stores. The lsm backend
// keeps its files in dir, or in memory if that is empty.
func NewBackends(s Settings, dir string, tasks int) *Backends {
	// Of what the record cache leaves, one half is for decoded values and the other for Pebble.
	half := max(s.MemoryBytes-s.CacheBytes, s.MemoryBytes/2) / 2
	b := &Backends{budget: state.NewBudget(half), share: half / int64(max(tasks, 1))}
	if s.Backend == millrace.LSM {
		b.lsm = backend.NewLSM(backend.LSMConfig{Dir: dir, MemoryBytes: half, Instances: tasks, Logger: s.Logger})
	}
	return b
}

// OnDisk reports whether the backend is lsm.
func (b *Backends) OnDisk() bool { return b.lsm != nil }

// Open returns a backend for a task's stores, with the rows of the blobs that one
// of the same kind has saved in log. The memory backend loads them into stores.
func (b *Backends) Open(ctx context.Context, stores *state.Set, log *checkpoint.Log, blobs []checkpoint.Blob) (backend.Instance, error) {
	if b.OnDisk() {
		return b.lsm.Open(ctx, log, blobs)
	}
	return backend.OpenMemory(ctx, log, blobs, stores.Loader())
}

// Attach ends a restore: it gives a task's stores their backend and their share of
// the memory. restored says that the backend has rows.
func (b *Backends) Attach(stores *state.Set, to backend.Instance, restored bool) error {
	stores.ShareBudget(b.budget)
	return stores.Attach(to, b.share, restored)
}

// Stats are zero on the memory backend.
func (b *Backends) Stats() backend.Stats {
	if !b.OnDisk() {
		return backend.Stats{}
	}
	return b.lsm.Stats()
}

// Close closes the lsm backends that are still open, and frees their caches.
func (b *Backends) Close() error {
	if !b.OnDisk() {
		return nil
	}
	return b.lsm.Close()
}
