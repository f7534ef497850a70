package local

import (
	"sync"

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
func (r *run) clockSyncs() []*clockSync {
	clockSyncs := make([]*clockSync, len(r.job.Stages))
	for i, tasks := range r.job.Stages {
		if len(tasks) > 1 && tasks[0].SavesWatermark() {
			clockSyncs[i] = &clockSync{absent: len(tasks), full: make(chan struct{})}
		}
	}
	return clockSyncs
}

// syncClocks advances a drained task to the highest clocks of its stage.
func (r *runner) syncClocks(m *clockSync) error {
	if m == nil {
		return nil
	}
	m.join(r.ClockVector())
	select {
	case <-r.Context.Done():
		return r.Context.Err()
	case <-m.full:
		return r.work(func() { r.AdvanceClocks(m.highest) })
	}
}

func (m *clockSync) join(clocks task.ClockVector) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.highest = m.highest.Highest(clocks)
	if m.absent--; m.absent == 0 {
		close(m.full)
	}
}
