package bounded

import (
	"context"
	"sync"

	"github.com/millrace-streams/millrace/file/internal/scan"
	"github.com/millrace-streams/millrace/internal/runenv"
)

// A readerCache holds suspended readers. A run with many files closes them part-way
// and opens them again later, and reading a file from its start each time would cost
// the square of its size.
type readerCache struct {
	mu      sync.Mutex
	run     *runenv.Env
	readers map[string]*Reader // by path
}

// maxSuspended bounds the suspended readers that have not come far, and so save little.
const maxSuspended = 8192

// enter readies c for a run, which ends with ctx.
func (c *readerCache) enter(ctx context.Context, run *runenv.Env) {
	if c.run == run {
		return
	}
	c.run, c.readers = run, map[string]*Reader{}
	context.AfterFunc(ctx, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.run == run {
			c.run, c.readers = nil, nil
		}
	})
}

// take returns the reader that this run has suspended at a position, or nil.
func (c *readerCache) take(ctx context.Context, path, position string) *Reader {
	run := runenv.EnvOf(ctx)
	if run == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.enter(ctx, run)
	r := c.readers[path]
	if delete(c.readers, path); r == nil || r.Position() != position {
		return nil
	}
	return r
}

// put keeps a reader that has been closed, if that is worthwhile.
func (c *readerCache) put(r *Reader) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.run != nil && c.run == r.run && (len(c.readers) < maxSuspended || r.Scanner.Offset > scan.BufferBytes) {
		c.readers[r.path] = r
	}
}
