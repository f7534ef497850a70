// Package barrier takes consistent checkpoints of running tasks, with aligned
// barriers as in Flink. The [Coordinator] starts a [Barrier] at the sources. Each task
// waits with an [Aligner] until that has come through all its inputs, passes it on,
// and hands in its [Part]. The Coordinator publishes the parts as one manifest.
package barrier

import (
	"context"
	"time"

	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/job"
)

// A Barrier divides the records before a checkpoint from those after it.
type Barrier struct {
	ID   int64
	Last bool // tasks stop after it

	parts      chan Part
	clockSyncs []*clockSync // by stage; nil for one that needs none
}

// A Part is one task's share of a checkpoint.
type Part struct {
	Task     int // its index
	State    job.Snapshot
	Inputs   []checkpoint.Input
	Receipts map[string]string // by topic
	Pause    time.Duration
}

func newBarrier(j *job.Job, id int64, last bool) *Barrier {
	return &Barrier{ID: id, Last: last, parts: make(chan Part, len(j.Tasks())), clockSyncs: clockSyncs(j)}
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
