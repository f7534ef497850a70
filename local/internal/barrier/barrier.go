// Package barrier takes consistent checkpoints of running tasks, with aligned
// barriers as in Flink. The [Coordinator] starts a [Barrier] at the sources. Each task
// waits with an [Aligner] until that has come through all its inputs, passes it on,
// and hands in its [Part]. The Coordinator publishes the parts as one manifest.
package barrier

import (
	"context"
	"sync"
	"time"

	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/task"
)

// A Barrier divides the records before a checkpoint from those after it.
type Barrier struct {
	ID    int64
	Last  bool // tasks stop after it
	Flush bool // sinks may keep no rows back

	parts      chan Part
	clockSyncs []*clockSync // by stage; nil for one that needs none
}

// A Part is one task's share of a checkpoint.
type Part struct {
	Task        int // its index
	State       job.Snapshot
	Inputs      []checkpoint.Input
	Discovering []string          // the topics that may gain partitions
	Receipts    map[string]string // by topic
	Pause       time.Duration
}

// Acknowledge hands in a task's part. It does not block.
func (b *Barrier) Acknowledge(p Part) { b.parts <- p }

// collect returns the parts of all tasks, by index.
func (b *Barrier) collect(ctx context.Context) ([]Part, error) {
	parts := make([]Part, cap(b.parts))
	for range parts {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case p := <-b.parts:
			parts[p.Task] = p
		}
	}
	return parts, nil
}

// An Aligner holds back the messages that follow a barrier on some of a task's
// inputs, until the barrier has come through all of them.
type Aligner[Message any] struct {
	blocked []bool // by input
	arrived int
	held    []Message
}

// AddInput returns the number of a new input.
func (a *Aligner[Message]) AddInput() int {
	a.blocked = append(a.blocked, false)
	return len(a.blocked) - 1
}

// Inputs returns how many there are.
func (a *Aligner[Message]) Inputs() int { return len(a.blocked) }

// Hold keeps a message, and reports true, if it follows the barrier on its input.
func (a *Aligner[Message]) Hold(input int, m Message) bool {
	if a.blocked[input] {
		a.held = append(a.held, m)
	}
	return a.blocked[input]
}

// Arrive notes the barrier on an input. If that was the last, it opens all inputs
// again, and returns the messages to process after the checkpoint, in the order
// that they came.
func (a *Aligner[Message]) Arrive(input int) (held []Message, aligned bool) {
	a.blocked[input] = true
	if a.arrived++; a.arrived < len(a.blocked) {
		return nil, false
	}
	clear(a.blocked)
	held, a.held, a.arrived = a.held, nil, 0
	return held, true
}

// A clockSync is where the tasks of one stage agree on a [task.ClockVector] at a barrier.
//
// Waiting there cannot deadlock: a task comes only once every task upstream has
// sent the barrier to all of them, and it has blocked no queue downstream yet.
type clockSync struct {
	mu      sync.Mutex
	absent  int
	highest task.ClockVector
	full    chan struct{}
}

// clockSyncs returns one for each stage that needs it, and nil for the others.
func clockSyncs(j *job.Job) []*clockSync {
	clockSyncs := make([]*clockSync, len(j.Stages))
	for i, tasks := range j.Stages {
		if len(tasks) > 1 && tasks[0].SavesWatermark() {
			clockSyncs[i] = &clockSync{absent: len(tasks), full: make(chan struct{})}
		}
	}
	return clockSyncs
}

// SyncClocks waits for the other tasks of a drained task's stage, and returns the
// highest of their clocks. It returns false at once if the stage needs no such sync.
func (b *Barrier) SyncClocks(t *job.Task) (highest task.ClockVector, synced bool, _ error) {
	s := b.clockSyncs[t.Stage.ID]
	if s == nil {
		return highest, false, nil
	}
	s.join(t.ClockVector())
	select {
	case <-t.Context.Done():
		return highest, false, t.Context.Err()
	case <-s.full:
		return s.highest, true, nil
	}
}

func (s *clockSync) join(clocks task.ClockVector) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.highest = s.highest.Highest(clocks)
	if s.absent--; s.absent == 0 {
		close(s.full)
	}
}
