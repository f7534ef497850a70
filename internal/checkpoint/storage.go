package checkpoint

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"maps"
	"slices"
	"sync"
)

// Storage is a flat set of immutable named objects, safe for concurrent use.
type Storage interface {
	// Put stores what r yields under a name never used before. A failure or
	// a crash may leave part of it behind, and it need not be durable until
	// the next PutIfAbsent.
	Put(ctx context.Context, name string, r io.ReadSeeker) error

	// PutIfAbsent stores data atomically and durably, after every Put that
	// has returned. If the name is taken, the error is [fs.ErrExist].
	PutIfAbsent(ctx context.Context, name string, data []byte) error

	// Get opens an object. If there is none, the error is [fs.ErrNotExist].
	Get(ctx context.Context, name string) (io.ReadCloser, error)

	// List returns every name, in any order. What PutIfAbsent stored is
	// durable once listed.
	List(ctx context.Context) ([]string, error)

	// Delete removes objects durably, in any order. A missing one is no error.
	Delete(ctx context.Context, names ...string) error

	// Locate returns the path or URL of a name, for messages.
	Locate(name string) string
}

// InMemory returns an empty Storage that lives as long as the process.
func InMemory() Storage {
	return &memory{objects: map[string][]byte{}}
}

type memory struct {
	mu      sync.Mutex
	objects map[string][]byte
}

func (m *memory) Put(ctx context.Context, name string, r io.ReadSeeker) error {
	data, err := io.ReadAll(r)
	if err != nil {
		return err
	}
	return m.PutIfAbsent(ctx, name, data)
}

func (m *memory) PutIfAbsent(ctx context.Context, name string, data []byte) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, taken := m.objects[name]; taken {
		return fs.ErrExist
	}
	m.objects[name] = bytes.Clone(data)
	return nil
}

func (m *memory) Get(ctx context.Context, name string) (io.ReadCloser, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	data, ok := m.objects[name]
	if !ok {
		return nil, fs.ErrNotExist
	}
	return io.NopCloser(bytes.NewReader(data)), nil
}

func (m *memory) List(ctx context.Context) ([]string, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Keys(m.objects)), nil
}

func (m *memory) Delete(ctx context.Context, names ...string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, name := range names {
		delete(m.objects, name)
	}
	return nil
}

func (m *memory) Locate(name string) string { return "memory:" + name }
