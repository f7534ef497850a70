package barrier

import (
	"sync"

	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/task"
)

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
