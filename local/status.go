package local

import (
	"context"
	"time"

	"github.com/millrace-streams/millrace"
)

// Status says where event time stands and what holds it, in the current run or
// at the end of the last. It may be called from any goroutine, and answers even
// while a task is blocked. It has no stages until a run has restored its state.
func (a *App) Status() millrace.Status {
	a.mu.Lock()
	watched, last := a.watched, a.status
	a.mu.Unlock()
	if watched == nil {
		return last
	}
	return watched.Status(time.Now())
}

// keepStatus lets go of the tasks, and so of their state.
func (r *run) keepStatus() {
	status := r.Status()
	tasks := r.taskReports()
	r.update(func() { r.watched, r.status, r.serving.live, r.serving.tasks = nil, status, nil, tasks })
}

// watch warns of stalls. It has a goroutine of its own because a task that is
// stuck holds up the coordinator too.
func (r *run) watch(ctx context.Context) error {
	tick := time.NewTicker(max(r.cfg.StallAfter/4, pollEvery))
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-tick.C:
			r.job.Watch(time.Now())
		}
	}
}
