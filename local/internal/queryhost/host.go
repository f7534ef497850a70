// Package queryhost lets state queries read the tasks of a running job. A query
// reads a task between two of its batches. It may first wait for some input to have
// had its effect, and afterwards for what it read to be in a checkpoint.
//
// Queries call the [Host]. Each task's goroutine tells its [Task] what it does.
package queryhost

import (
	"context"
	"fmt"
	"sync"

	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/local/internal/cond"
)

// ErrNotRunning fails a query of a job that has stopped or failed.
var ErrNotRunning = job.Unavailable("the job is not running")

// A Runtime is what a waiting query may ask of the job. No method blocks.
type Runtime interface {
	// RequestCheckpoint asks for a checkpoint soon.
	RequestCheckpoint()

	// InjectMarker sends a marker to each source task. Only one is on its way at a time.
	InjectMarker(*FlushMarker)

	// Discovers reports whether partitions may appear in a topic.
	Discovers(topic string) bool
}

// A Host answers the queries of one job. It is safe for concurrent use.
type Host struct {
	job     *job.Job
	runtime Runtime
	tasks   []*Task       // by index
	origins []task.Origin // every input partition

	mu       sync.Mutex
	advanced cond.Cond
	numbers  map[[2]string]int // of the origins, by topic and partition; made on first use
	durable  int64             // the last checkpoint published
	stopped  bool

	// By origin: what the sources have processed, and what has had its effect in
	// every task.
	read, applied []sourceOffset
	discovered    map[[2]string]sourceOffset // what they have processed of other partitions

	flushing bool
	flushes  int64 // the markers that have gone through
}

// New returns the Host of a job that has been restored from a checkpoint and has yet to run.
func New(j *job.Job, checkpoint int64, runtime Runtime) *Host {
	h := &Host{job: j, runtime: runtime, durable: checkpoint, discovered: map[[2]string]sourceOffset{}}
	for _, t := range j.Tasks() {
		h.tasks = append(h.tasks, &Task{host: h, task: t, turn: make(chan struct{}, 1), gone: make(chan struct{}), checkpoint: checkpoint})
	}
	h.restoreFrontiers()
	return h
}

// Task returns the Task of a job's task.
func (h *Host) Task(t *job.Task) *Task { return h.tasks[t.Index] }

// Query is [job.Host.Query].
func (h *Host) Query(ctx context.Context, id job.TaskID, want job.Consistency, read func(*task.Task)) (stamp job.Stamp, err error) {
	stages := h.job.Stages
	if id.Stage < 0 || id.Stage >= len(stages) || id.Partition < 0 || id.Partition >= len(stages[id.Stage]) {
		return stamp, fmt.Errorf("%w: the job has no task %d of stage %d", job.ErrUnavailable, id.Partition, id.Stage)
	}
	for _, at := range want.AtLeast {
		if err := h.awaitEffect(ctx, at); err != nil {
			return stamp, err
		}
	}
	t := h.Task(stages[id.Stage][id.Partition])
	var checkpoint int64
	err = t.call(ctx, want.Committed, func() {
		read(t.task.Task)
		stamp, checkpoint = job.Stamp{Position: t.position(), Gone: t.gone}, t.checkpoint
	})
	if err == nil && want.Committed {
		err = h.awaitDurable(ctx, checkpoint)
	}
	return stamp, err
}

// Published says that a checkpoint is durable.
func (h *Host) Published(checkpoint int64) { h.update(func() { h.durable = checkpoint }) }

func (h *Host) awaitDurable(ctx context.Context, checkpoint int64) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := h.advanced.Wait(ctx, &h.mu, func() bool { return h.durable >= checkpoint || h.stopped }); err != nil || h.durable >= checkpoint {
		return err
	}
	return ErrNotRunning
}

// Stop says that the tasks will not run, so that no query waits for them. Their
// state can still be read.
func (h *Host) Stop() { h.update(func() { h.stopped = true }) }

// Close waits for the queries that are reading, and refuses any more.
func (h *Host) Close() {
	for _, t := range h.tasks {
		t.close()
	}
	h.Stop()
}

// update makes a change that queries may be waiting for.
func (h *Host) update(change func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	change()
	h.advanced.Broadcast()
}
