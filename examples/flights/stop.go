package main

import (
	"context"
	"io"
	"sync"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/local"
)

// A quota lets so many rows through, over all of a source's partitions together.
type quota struct {
	mu    sync.Mutex
	left  int
	spent chan struct{} // closed when none are left
}

func newQuota(rows int) *quota { return &quota{left: rows, spent: make(chan struct{})} }

// quotaStep is the most rows in one read. A few reads are always ahead of the job,
// and a stop leaves their rows for the next run, so they are kept small.
const quotaStep = 64

// pace is for [paced]. Readers that ask together may overshoot by a step each.
func (q *quota) pace(ctx context.Context, read func(most int) int) error {
	q.mu.Lock()
	most := q.left
	q.mu.Unlock()
	if most <= 0 {
		<-ctx.Done()
		return ctx.Err()
	}
	n := read(min(most, quotaStep))
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.left -= n; q.left <= 0 && q.left+n > 0 {
		close(q.spent)
	}
	return nil
}

// runToSavepoint runs app until spent is closed and the weather has caught up, and
// leaves a savepoint however it has stopped: that way, by a signal, or at the end
// of its input.
func runToSavepoint(ctx context.Context, app *local.App, location string, spent <-chan struct{}, progress io.Writer) error {
	running, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		select {
		case <-spent:
			for running.Err() == nil && weatherIsBehind(app.Status()) {
				time.Sleep(time.Millisecond)
			}
			stop()
		case <-running.Done():
		}
	}()
	if err := runWithProgress(running, app, progress); err != nil {
		return err
	}
	return app.Savepoint(context.WithoutCancel(ctx), location)
}

// weatherIsBehind reports whether the flights so far still wait for weather. Each
// input has its own task, so one may be far along before the other has begun.
func weatherIsBehind(status millrace.Status) bool {
	slowest := map[string]time.Time{}
	for _, stage := range status.Stages {
		for _, p := range stage.Partitions {
			if lowest, seen := slowest[p.Topic]; p.State != millrace.PartitionEnded && (!seen || p.Watermark.Time.Before(lowest)) {
				slowest[p.Topic] = p.Watermark.Time
			}
		}
	}
	weather, unfinished := slowest[weatherTopic.Name]
	return unfinished && weather.Before(slowest[flightsTopic.Name])
}
