// Package routine runs the goroutines of a session, and passes work between them.
package routine

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/millrace-streams/millrace/internal/job"
)

// A Group is goroutines that share a context, which the first failure ends.
type Group struct {
	ctx     context.Context
	fail    context.CancelCauseFunc
	running sync.WaitGroup
}

// NewGroup returns a group that also ends with ctx.
func NewGroup(ctx context.Context) *Group {
	g := new(Group)
	g.ctx, g.fail = context.WithCancelCause(ctx)
	return g
}

// Context returns the group's context, whose cause is the first failure.
func (g *Group) Context() context.Context { return g.ctx }

// Fail ends the group's context.
func (g *Group) Fail(cause error) { g.fail(cause) }

// Go is [Group.Guard] on a new goroutine.
func (g *Group) Go(f func() error) { g.running.Go(func() { g.Guard(f) }) }

// Guard calls f. Its error, panic or call of runtime.Goexit fails the group.
func (g *Group) Guard(f func() error) {
	job.Guard(f, func(err error) {
		if err != nil {
			g.fail(err)
		}
	})
}

// Wait returns once all that [Group.Go] has started has returned.
func (g *Group) Wait() { g.running.Wait() }

// Each calls f for some items, on so many goroutines at once, until the group fails.
func Each[T any](g *Group, workers int, items []T, f func(T) error) error {
	var next atomic.Int64
	work := func() error {
		for i := next.Add(1); i <= int64(len(items)) && g.ctx.Err() == nil; i = next.Add(1) {
			if err := f(items[i-1]); err != nil {
				return err
			}
		}
		return nil
	}
	var others sync.WaitGroup
	for range min(workers, len(items)) - 1 {
		others.Go(func() { g.Guard(work) })
	}
	func() {
		defer others.Wait()
		g.Guard(work)
	}()
	return context.Cause(g.ctx)
}
