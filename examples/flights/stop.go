package main

import (
	"context"
	"io"
	"sync"

	"github.com/millrace-streams/millrace/local"
)

// A quota lets so many rows through, over all of a source's partitions together.
type quota struct {
	mu    sync.Mutex
	left  int
	spent chan struct{} // closed when none are left
}

func newQuota(rows int) *quota { return &quota{left: rows, spent: make(chan struct{})} }

// pace is for [paced]. Readers that ask together may overshoot by a batch each.
func (q *quota) pace(ctx context.Context, read func(most int) int) error {
	q.mu.Lock()
	most := q.left
	q.mu.Unlock()
	if most <= 0 {
		<-ctx.Done()
		return ctx.Err()
	}
	n := read(most)
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.left -= n; q.left <= 0 && q.left+n > 0 {
		close(q.spent)
	}
	return nil
}

// runToSavepoint runs app until spent is closed, and leaves a savepoint however
// it has stopped: that way, by a signal, or at the end of its input.
func runToSavepoint(ctx context.Context, app *local.App, location string, spent <-chan struct{}, progress io.Writer) error {
	running, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		select {
		case <-spent:
			stop()
		case <-running.Done():
		}
	}()
	if err := runWithProgress(running, app, progress); err != nil {
		return err
	}
	return app.Savepoint(context.WithoutCancel(ctx), location)
}
