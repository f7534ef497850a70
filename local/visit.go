package local

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/millrace-streams/millrace/internal/host"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/task"
)

// visited is what visits know of a task. Its turn guards it.
type visited struct {
	closed  bool  // it has failed, or its state is gone
	cut     int64 // the checkpoint that it last took part in
	changed bool  // since then
	waiting []*appointment
	gone    chan struct{}
}

// An appointment is a visit that waits for the task's next checkpoint.
type appointment struct {
	mu   sync.Mutex
	read func() // nil once it is over or given up
	kept chan struct{}
}

func (a *appointment) over() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.read == nil
}

func (a *appointment) keep() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.read != nil {
		a.read()
		a.read = nil
	}
	close(a.kept)
}

var errNotRunning = fmt.Errorf("%w: the job is not running", host.ErrUnavailable)

// admit opens the run's tasks to visits.
func (r *run) admit() {
	r.expectVisits()
	r.update(func() { r.serving.live, r.serving.partitions = r, r.tasksByStage() })
}

func (r *run) expectVisits() {
	for _, runner := range r.runners {
		runner.visited.gone = make(chan struct{})
	}
}

func (r *run) tasksByStage() (counts []int) {
	for _, tasks := range r.job.Stages {
		counts = append(counts, len(tasks))
	}
	return counts
}

// dismiss waits for the visits in progress, and refuses any more.
func (r *run) dismiss() {
	for _, runner := range r.runners {
		runner.turn <- struct{}{}
		runner.visited.closed = true
		close(runner.visited.gone)
		<-runner.turn
	}
	r.update(func() {
		r.progress.over = true
		signal(&r.progress.news)
	})
}

func (r *run) visit(ctx context.Context, id host.TaskID, want host.Consistency, read func(*task.Task)) (stamp host.Stamp, err error) {
	stages := r.job.Stages
	if id.Stage < 0 || id.Stage >= len(stages) || id.Partition < 0 || id.Partition >= len(stages[id.Stage]) {
		return stamp, fmt.Errorf("%w: the job has no task %d of stage %d", host.ErrUnavailable, id.Partition, id.Stage)
	}
	if len(want.AtLeast) > 0 {
		if err := r.awaitEffect(ctx, want.AtLeast); err != nil {
			return stamp, err
		}
	}
	t := r.runners[stages[id.Stage][id.Partition].Index]
	var cut int64
	err = t.call(ctx, want.Committed, func() {
		read(t.Task.Task)
		stamp, cut = host.Stamp{Position: t.position(), Gone: t.visited.gone}, t.visited.cut
	})
	if err == nil && want.Committed {
		err = r.awaitDurable(ctx, cut)
	}
	return stamp, err
}

// call runs read between two of the task's batches or, if atCut, while the task
// is just as a checkpoint has it.
func (r *runner) call(ctx context.Context, atCut bool, read func()) error {
	a, err := r.callOrBook(ctx, atCut, read)
	if a == nil {
		return err
	}
	select {
	case r.shared.hurry <- struct{}{}:
	default:
	}
	select {
	case <-a.kept:
	case <-r.visited.gone:
		err = errNotRunning
	case <-ctx.Done():
		err = ctx.Err()
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.read == nil {
		return nil
	}
	a.read = nil
	return err
}

func (r *runner) callOrBook(ctx context.Context, atCut bool, read func()) (*appointment, error) {
	select {
	case r.turn <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	defer func() { <-r.turn }()
	switch v := &r.visited; {
	case v.closed:
		return nil, errNotRunning
	case atCut && v.changed:
		a := &appointment{read: read, kept: make(chan struct{})}
		v.waiting = append(slices.DeleteFunc(v.waiting, (*appointment).over), a)
		return a, nil
	}
	read()
	return nil, nil
}

// cut takes the task's snapshot for a checkpoint, and keeps its appointments.
func (r *runner) cut(checkpoint int64) (job.Snapshot, error) {
	r.turn <- struct{}{}
	defer func() { <-r.turn }()
	v := &r.visited
	snapshot, err := r.Snapshot()
	if v.closed = err != nil; v.closed {
		return snapshot, err
	}
	v.cut, v.changed = checkpoint, false
	for _, a := range v.waiting {
		a.keep()
	}
	v.waiting = nil
	return snapshot, nil
}

func (r *run) awaitDurable(ctx context.Context, checkpoint int64) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for p := &r.progress; p.durable < checkpoint; {
		if p.over {
			return errNotRunning
		}
		if err := await(ctx, &r.mu, &p.news); err != nil {
			return err
		}
	}
	return nil
}
