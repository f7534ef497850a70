package local

import (
	"context"
	"errors"
	"time"

	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// A runner drives one task on a goroutine of its own. Go's scheduler shares the
// cores among them, so a task that waits for a queue or a barrier holds up no other.
type runner struct {
	*job.Task
	shared *run

	inbox   chan message
	woken   chan struct{}
	in      []*queue
	out     [][]*queue // by link, then destination
	aligned int        // the queues whose barrier has come
	held    []message  // what has followed those barriers, in the order that it came

	sources
	writers []writer

	flushed time.Time
	stopped bool

	// turn holds a token while the task is in use, by its batch or by a query.
	// Unlike a mutex, a channel hands it on in order of arrival.
	turn     chan struct{}
	queries  queryState
	frontier inputFrontier
}

// linger bounds how long a busy task keeps a partly filled batch.
const linger = 5 * time.Millisecond

func (r *runner) run(ctx context.Context) error {
	alarm := time.NewTimer(0)
	defer alarm.Stop()
	for !r.stopped && ctx.Err() == nil {
		var err error
		switch {
		case len(r.inbox) > 0:
			err = r.receive(<-r.inbox)
		case r.readable():
			err = r.work(r.read)
		default:
			err = r.wait(ctx, alarm)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// wait sends on all that is pending, and sleeps until there is something to do.
func (r *runner) wait(ctx context.Context, alarm *time.Timer) error {
	if err := r.flush(); err != nil {
		return err
	}
	if due := r.Alarm(); due != state.End {
		alarm.Reset(time.Until(time.UnixMilli(due)))
	}
	select {
	case <-ctx.Done():
		return nil
	case m := <-r.inbox:
		return r.receive(m)
	case <-r.woken:
	case <-alarm.C:
	}
	return r.work(r.read)
}

func (r *runner) wake() {
	select {
	case r.woken <- struct{}{}:
	default:
	}
}

// work runs the task for one batch, as one of the workers.
func (r *runner) work(batch func()) error {
	now, err := r.runAsWorker(batch)
	r.report()
	if err == nil && (now.Sub(r.flushed) > linger || r.Woke()) {
		return r.flush()
	}
	return err
}

func (r *runner) runAsWorker(batch func()) (now time.Time, err error) {
	r.acquireWorker()
	defer r.releaseWorker()
	r.turn <- struct{}{}
	defer func() { <-r.turn }()
	now = time.Now()
	// Rows may have come while the task was held up, and they rule out idleness.
	r.poll()
	r.queries.changed, r.queries.closed = true, true // unless Run returns nil
	err = r.Run(now.UnixMilli(), batch)
	r.waking, r.queries.closed = false, err != nil
	r.advanceFrontier()
	return now, err
}

// flush sends on the batches and the output that the task has gathered.
func (r *runner) flush() (err error) {
	r.acquireWorker()
	defer r.releaseWorker()
	defer r.report()
	defer state.Recover(&err)
	r.flushed = time.Now()
	r.Busy(r.flushed.UnixMilli())
	defer r.Busy(state.End)
	r.write()
	return r.Flush()
}

func (r *runner) report() {
	r.shared.update(func() {
		r.shared.counts[r.Index] = r.Counts
		r.publishFrontier()
	})
}

func (r *runner) acquireWorker() {
	if r.shared.workers != nil {
		r.shared.workers <- struct{}{}
	}
}

func (r *runner) releaseWorker() {
	if r.shared.workers != nil {
		<-r.shared.workers
	}
}

// park lets another task be the worker while this one, in the middle of its
// work, waits for something.
func (r *runner) park(why task.Wait, wait func()) {
	r.Waiting(why)
	defer r.Waiting(task.Wait{})
	r.releaseWorker()
	defer r.acquireWorker()
	wait()
}

func (r *runner) receive(m message) error {
	q := m.from
	switch {
	case q != nil && q.blocked:
		r.held = append(r.held, m)
		return nil
	case m.marker != nil:
		return r.forwardMarker(m.marker)
	case q == nil:
		return r.checkpoint(m.barrier)
	case m.barrier == nil:
		return r.work(func() {
			r.Receive(m.batch)
			for _, c := range m.reached {
				r.frontier.raise(c)
			}
			q.free <- m.batch
		})
	}
	q.blocked = true
	if r.aligned++; r.aligned < len(r.in) {
		return nil
	}
	r.aligned = 0
	if err := r.checkpoint(m.barrier); err != nil {
		return err
	}
	// None of these is a barrier: the next barrier starts only after this checkpoint.
	for _, q := range r.in {
		q.blocked = false
	}
	held := r.held
	r.held = nil
	for _, m := range held {
		if err := r.receive(m); err != nil {
			return err
		}
	}
	return nil
}

// checkpoint passes a barrier on, and hands in the task's part.
func (r *runner) checkpoint(b *barrier) (err error) {
	began := time.Now()
	if err := r.work(r.Drain); err != nil {
		return err
	}
	if err := r.syncClocks(b.clockSyncs[r.Stage.ID]); err != nil {
		return err
	}
	if err := r.flush(); err != nil {
		return err
	}
	for _, queues := range r.out {
		for _, q := range queues {
			q.to.inbox <- message{from: q, barrier: b}
		}
	}
	r.Busy(time.Now().UnixMilli())
	defer r.Busy(state.End)
	p := taskCheckpoint{task: r.Index}
	if p.receipts, err = r.prepare(b.id); err != nil {
		return err
	}
	if p.state, err = r.takeSnapshot(b.id); err != nil {
		return err
	}
	p.inputs = make([]checkpoint.Input, len(r.partitions))
	for i, partition := range r.partitions {
		p.inputs[i] = partition.save()
	}
	p.pause = time.Since(began)
	b.parts <- p
	r.stopped = b.last
	return nil
}

func (r *runner) close() error {
	var errs []error
	for _, p := range r.partitions {
		if err := guard(func() error { p.closeReader(); return nil }); err != nil {
			errs = append(errs, err)
		}
	}
	for _, w := range r.writers {
		errs = append(errs, guard(w.close))
	}
	return errors.Join(errs...)
}
