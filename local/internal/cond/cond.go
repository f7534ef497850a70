// Package cond is a condition variable whose wait ends with a context, which
// that of package sync cannot.
package cond

import (
	"context"
	"sync"
)

// A Cond is guarded by its owner's mutex. The zero Cond is ready to use.
type Cond struct {
	changed chan struct{} // nil while nobody waits
}

// Wait releases mu until the next Broadcast, or the end of ctx.
func (c *Cond) Wait(ctx context.Context, mu *sync.Mutex) error {
	if c.changed == nil {
		c.changed = make(chan struct{})
	}
	changed := c.changed
	mu.Unlock()
	defer mu.Lock()
	select {
	case <-changed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Broadcast wakes all who wait.
func (c *Cond) Broadcast() {
	if c.changed != nil {
		close(c.changed)
		c.changed = nil
	}
}
