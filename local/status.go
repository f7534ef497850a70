package local

import (
	"time"

	"github.com/millrace-streams/millrace"
)

func (a *instance) Status() millrace.Status {
	a.mu.Lock()
	watched, last := a.watched, a.status
	a.mu.Unlock()
	if watched == nil {
		return last
	}
	return watched.Job.Status(time.Now())
}

// keepStatus lets go of the tasks, and so of their state.
func (r *run) keepStatus() {
	status := r.Status()
	tasks := r.taskReports()
	r.update(func() {
		r.stats.Counts, r.status, r.serving.tasks = totalCounts(r.tasks), status, tasks
		r.watched, r.serving.live = nil, nil
	})
}
