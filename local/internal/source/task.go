package source

import (
	"context"
	"errors"

	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/job"
)

// A Task reads the source partitions of one task, of which it may have none. Its
// methods belong to that task's goroutine.
type Task struct {
	task     *job.Task
	job      *job.Job
	settings *job.Settings
	wake     func()
	spawn    func(func() error)

	partitions []*partition
	dedicated  []*partition
	pools      []*pool

	statuses [ended + 1]int // how many partitions have each
	arrived  []*partition   // those that are ready, and not among the heads
	moved    []*partition
	waking   bool // one of them was idle until this batch

	// heads are the ready partitions of an ordered task, by the times of their next
	// rows. A row with no time sorts at sortNow, which is the wall clock as of the
	// last sort. credit is the work done since, which pays for the next.
	heads   heap
	sortNow int64
	credit  int
	untimed bool // there has been such a row
}

// Start starts the goroutines that read the partitions, with spawn. They call wake
// when they have rows.
func (t *Task) Start(ctx context.Context, spawn func(func() error), wake func()) {
	t.spawn, t.wake = spawn, wake
	for _, p := range t.dedicated {
		spawn(func() error { return p.read(ctx) })
	}
	for _, pl := range t.pools {
		pl.start(ctx, t, !pl.bounded)
	}
}

// Poll takes in the batches that have been read.
func (t *Task) Poll() {
	for _, p := range t.dedicated {
		p.poll()
	}
	for _, pl := range t.pools {
		pl.poll()
	}
}

// EndBatch follows each batch of the task.
func (t *Task) EndBatch() { t.waking = false }

// Advanced calls note with how far each partition has come, if it has moved since
// the last call.
func (t *Task) Advanced(note func(partition int, offset int64, ended bool)) {
	for _, p := range t.moved {
		p.moved = false
		note(p.index, p.saved.Reached, p.saved.Done)
	}
	t.moved = t.moved[:0]
}

// Ended reports whether the task has partitions, and has read them all to their ends.
func (t *Task) Ended() bool { return len(t.partitions) > 0 && t.statuses[ended] == len(t.partitions) }

// Save returns the positions and watermarks of the partitions, for a checkpoint.
func (t *Task) Save() []checkpoint.Input {
	inputs := make([]checkpoint.Input, len(t.partitions))
	for i, p := range t.partitions {
		inputs[i] = p.save()
	}
	return inputs
}

// Close closes the Readers that are still open, once the goroutines have ended.
func (t *Task) Close() (err error) {
	for _, p := range t.partitions {
		err = errors.Join(err, job.Try(func() error { p.closeReader(); return nil }))
	}
	return err
}
