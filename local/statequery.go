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

// queryState is what state queries know of a task. Its turn guards it.
type queryState struct {
	closed         bool  // it has failed, or its state is gone
	lastCheckpoint int64 // the checkpoint that it last took part in
	changed        bool  // since then
	waiting        []*pendingQuery
	gone           chan struct{}
}

// A pendingQuery is a state query that waits for the task's next checkpoint.
type pendingQuery struct {
	mu       sync.Mutex
	read     func() // nil once it is over or given up
	answered chan struct{}
}

func (a *pendingQuery) over() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.read == nil
}

func (a *pendingQuery) answer() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.read != nil {
		a.read()
		a.read = nil
	}
	close(a.answered)
}

var errNotRunning = fmt.Errorf("%w: the job is not running", host.ErrUnavailable)

// acceptQueries opens the run's tasks to state queries.
func (r *run) acceptQueries() {
	r.prepareQueries()
	r.update(func() { r.serving.live, r.serving.partitions = r, r.tasksByStage() })
}

func (r *run) prepareQueries() {
	for _, runner := range r.runners {
		runner.queries.gone = make(chan struct{})
	}
}

func (r *run) tasksByStage() (counts []int) {
	for _, tasks := range r.job.Stages {
		counts = append(counts, len(tasks))
	}
	return counts
}

// refuseQueries waits for the queries in progress, and refuses any more.
func (r *run) refuseQueries() {
	for _, runner := range r.runners {
		runner.turn <- struct{}{}
		runner.queries.closed = true
		close(runner.queries.gone)
		<-runner.turn
	}
	r.update(func() {
		r.progress.over = true
		signal(&r.progress.advanced)
	})
}

func (r *run) queryTask(ctx context.Context, id host.TaskID, want host.Consistency, read func(*task.Task)) (stamp host.Stamp, err error) {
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
	var lastCheckpoint int64
	err = t.call(ctx, want.Committed, func() {
		read(t.Task.Task)
		stamp, lastCheckpoint = host.Stamp{Position: t.position(), Gone: t.queries.gone}, t.queries.lastCheckpoint
	})
	if err == nil && want.Committed {
		err = r.awaitDurable(ctx, lastCheckpoint)
	}
	return stamp, err
}

// call runs read between two of the task's batches or, if committed, while the task
// is just as a checkpoint has it.
func (r *runner) call(ctx context.Context, committed bool, read func()) error {
	a, err := r.callOrQueue(ctx, committed, read)
	if a == nil {
		return err
	}
	select {
	case r.shared.checkpointSoon <- struct{}{}:
	default:
	}
	select {
	case <-a.answered:
	case <-r.queries.gone:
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

func (r *runner) callOrQueue(ctx context.Context, committed bool, read func()) (*pendingQuery, error) {
	select {
	case r.turn <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	defer func() { <-r.turn }()
	switch v := &r.queries; {
	case v.closed:
		return nil, errNotRunning
	case committed && v.changed:
		a := &pendingQuery{read: read, answered: make(chan struct{})}
		v.waiting = append(slices.DeleteFunc(v.waiting, (*pendingQuery).over), a)
		return a, nil
	}
	read()
	return nil, nil
}

// takeSnapshot takes the task's snapshot for a checkpoint, and answers the queries
// that wait for it.
func (r *runner) takeSnapshot(checkpoint int64) (job.Snapshot, error) {
	r.turn <- struct{}{}
	defer func() { <-r.turn }()
	v := &r.queries
	snapshot, err := r.Snapshot()
	if v.closed = err != nil; v.closed {
		return snapshot, err
	}
	v.lastCheckpoint, v.changed = checkpoint, false
	for _, a := range v.waiting {
		a.answer()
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
		if err := await(ctx, &r.mu, &p.advanced); err != nil {
			return err
		}
	}
	return nil
}
