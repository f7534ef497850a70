package queryhost

import (
	"context"
	"slices"
	"sync"

	"github.com/millrace-streams/millrace/internal/job"
)

// A Task shares one task between its own goroutine and queries. Its exported
// methods are for that goroutine.
type Task struct {
	host *Host
	task *job.Task
	gone chan struct{} // closed with the Host

	// turn holds a token while the task is in use, by its batch or by a query, and
	// guards the rest. Unlike a mutex, a channel hands it on in order of arrival.
	turn       chan struct{}
	closed     bool  // it has failed, or its state is gone
	checkpoint int64 // the last that it took part in
	changed    bool  // since then
	waiting    []*pendingQuery
	frontier
}

// Batch runs one batch of the task, with no query reading it. If that fails or
// never returns, later queries are refused.
func (t *Task) Batch(run func() error) error {
	t.turn <- struct{}{}
	defer func() { <-t.turn }()
	t.changed, t.closed = true, true
	err := run()
	t.closed = err != nil
	return err
}

// Snapshot takes the task's snapshot for a checkpoint, and answers the queries
// that wait for it.
func (t *Task) Snapshot(checkpoint int64) (job.Snapshot, error) {
	t.turn <- struct{}{}
	defer func() { <-t.turn }()
	snapshot, err := t.task.Snapshot()
	if t.closed = err != nil; t.closed {
		return snapshot, err
	}
	t.checkpoint, t.changed = checkpoint, false
	for _, q := range t.waiting {
		q.answer()
	}
	t.waiting = nil
	return snapshot, nil
}

func (t *Task) close() {
	t.turn <- struct{}{}
	defer func() { <-t.turn }()
	t.closed = true
	close(t.gone)
}

// call runs read between two of the task's batches or, if committed, while the task
// is just as a checkpoint has it.
func (t *Task) call(ctx context.Context, committed bool, read func()) error {
	q, err := t.callOrQueue(ctx, committed, read)
	if q == nil {
		return err
	}
	t.host.runtime.RequestCheckpoint()
	select {
	case <-q.answered:
	case <-t.gone:
		err = ErrNotRunning
	case <-ctx.Done():
		err = ctx.Err()
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.read == nil {
		return nil
	}
	q.read = nil
	return err
}

func (t *Task) callOrQueue(ctx context.Context, committed bool, read func()) (*pendingQuery, error) {
	select {
	case t.turn <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	defer func() { <-t.turn }()
	switch {
	case t.closed:
		return nil, ErrNotRunning
	case committed && t.changed:
		q := &pendingQuery{read: read, answered: make(chan struct{})}
		t.waiting = append(slices.DeleteFunc(t.waiting, (*pendingQuery).over), q)
		return q, nil
	}
	read()
	return nil, nil
}

// A pendingQuery waits for the task's next checkpoint.
type pendingQuery struct {
	mu       sync.Mutex
	read     func() // nil once it is over or given up
	answered chan struct{}
}

func (q *pendingQuery) over() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.read == nil
}

func (q *pendingQuery) answer() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.read != nil {
		q.read()
		q.read = nil
	}
	close(q.answered)
}
