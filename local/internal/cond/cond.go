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

// Wait returns once ready reports true, or with the error of ctx. It releases mu
// between its calls of ready, each of which follows a Broadcast.
func (c *Cond) Wait(ctx context.Context, mu *sync.Mutex, ready func() bool) (err error) {
	for err == nil && !ready() {
		if c.changed == nil {
			c.changed = make(chan struct{})
		}
		changed := c.changed
		mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
			err = ctx.Err()
		}
		mu.Lock()
	}
	return err
}

// Broadcast wakes all who wait.
func (c *Cond) Broadcast() {
	if c.changed != nil {
		close(c.changed)
		c.changed = nil
	}
}
