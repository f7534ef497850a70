package local

import (
	"sync"

	"github.com/millrace-streams/millrace/internal/task"
)

// A meeting is where the tasks of one stage agree on a [task.ClockVector] at a barrier.
//
// Waiting there cannot deadlock: a task comes only once every task upstream has
// sent the barrier to all of them, and it has blocked no queue downstream yet.
type meeting struct {
	mu      sync.Mutex
	absent  int
	highest task.ClockVector
	full    chan struct{}
}

// meetings returns one for each stage that needs it, and nil for the others.
func (r *run) meetings() []*meeting {
	meetings := make([]*meeting, len(r.job.Stages))
	for i, tasks := range r.job.Stages {
		if len(tasks) > 1 && tasks[0].SavesWatermark() {
			meetings[i] = &meeting{absent: len(tasks), full: make(chan struct{})}
		}
	}
	return meetings
}

// level brings a drained task as far as the furthest of its stage.
func (r *runner) level(m *meeting) error {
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

func (m *meeting) join(level task.ClockVector) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.highest = m.highest.Highest(level)
	if m.absent--; m.absent == 0 {
		close(m.full)
	}
}
