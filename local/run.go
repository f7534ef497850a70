package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/local/internal/barrier"
	"github.com/millrace-streams/millrace/local/internal/queryhost"
	"github.com/millrace-streams/millrace/local/internal/recovery"
)

// A run is one call of [App.Run].
type run struct {
	*App
	id      string // under which it stages output
	session *recovery.Session
	job     *job.Job
	runners []*runner // by task index

	start func(func() error) // a goroutine whose failure ends the run

	workers chan struct{} // a token for each task at work; nil for no limit

	coordinator *barrier.Coordinator
	queries     *queryhost.Host
	abandon     chan<- error // makes Run return before the run is over
}

// errOver ends the goroutines of a run that has made its last checkpoint.
var errOver = errors.New("the run is over")

func (r *run) run(stop context.Context) (err error) {
	// A stop has to leave the tasks and sinks running for a last checkpoint.
	ctx, cancel := context.WithCancelCause(r.connectorContext(context.WithoutCancel(stop)))
	defer cancel(nil)
	defer context.AfterFunc(stop, func() {
		select {
		case <-ctx.Done():
		case <-time.After(r.cfg.StopTimeout):
			cancel(fmt.Errorf("the job did not stop within %v, and will go on from its last checkpoint; look for a blocked sink or function, or raise StopTimeout", r.cfg.StopTimeout))
		}
	})()
	returned := r.abandonIfStuck(ctx)
	defer returned()

	return r.withSession(ctx, func(s *recovery.Session) error {
		r.session = s
		defer r.coordinator.AwaitExports()
		if err := r.takeOver(ctx); err != nil || r.job == nil {
			return s.Explain(ctx, err)
		}
		defer r.keepStatus()
		defer r.awaitCalls()
		if err := r.backfill(); err != nil {
			returned()
			return errors.Join(s.Explain(ctx, err), r.job.Close())
		}
		r.update(func() { r.serving.live, r.serving.partitions = r, r.job.TaskCounts() })
		err := r.process(ctx, stop, cancel)
		r.queries.Close()
		returned()
		return errors.Join(s.Explain(ctx, err), r.job.Close())
	})
}

// abandonIfStuck lets Run return if the user's code has not done so within
// StopTimeout of the end of ctx. Call the result once it has.
func (r *run) abandonIfStuck(ctx context.Context) (returned func()) {
	busy, returned := context.WithCancel(context.WithoutCancel(ctx))
	context.AfterFunc(ctx, func() {
		select {
		case <-busy.Done():
		case <-time.After(r.cfg.StopTimeout):
			r.abandon <- fmt.Errorf("millrace: %w; a function, source or sink ignores its context, and the state directory stays locked until it returns or the process ends", context.Cause(ctx))
		}
	})
	return returned
}

func (r *run) awaitCalls() {
	deadline := time.Now().Add(r.cfg.StopTimeout)
	for _, t := range r.job.Tasks() {
		t.AwaitCalls(deadline)
	}
}

// takeOver restores the job, unless it has finished.
func (r *run) takeOver(ctx context.Context) error {
	err := job.Try(func() error { return r.session.TakeOver(ctx, r) })
	start := r.session.Start
	r.id = start.RunID
	r.update(func() {
		if r.stats.Resumed, r.stats.Finished = start.Resumed, start.Finished; start.Jobs != nil {
			r.jobs = start.Jobs
		}
		if err == nil {
			r.counts, r.watched = make([]task.Counts, len(r.runners)), r.job
		}
	})
	return err
}

// Load implements [recovery.Loader].
func (r *run) Load(ctx context.Context, cfg job.Config) (err error) {
	r.runners = nil
	cfg.SourceTasks = r.sourceTasks(cfg.Inputs, cfg.Partitions)
	cfg.Connect = func(t *job.Task) (task.Transport, func()) {
		runner := &runner{Task: t, shared: r, woken: make(chan struct{}, 1)}
		r.runners = append(r.runners, runner)
		return runner, runner.wake
	}
	cfg.Output = func(t *job.Task, out *graph.Output) any { return r.sinks[out.Topic].open(r.runners[t.Index], out) }
	if r.job, err = job.Open(ctx, cfg); err != nil {
		return err
	}
	if r.cfg.Workers > 0 {
		r.workers = make(chan struct{}, r.cfg.Workers)
	}
	r.connect()
	r.assign(cfg.Inputs)
	r.queries = queryhost.New(r.job, cfg.From.ID, r)
	for _, runner := range r.runners {
		runner.queries = r.queries.Task(runner.Task)
	}
	return nil
}

// Unload implements [recovery.Loader].
func (r *run) Unload() error {
	err := r.job.Close()
	r.job, r.runners, r.queries = nil, nil, nil
	return err
}

func (r *run) changed(format string, args ...any) error {
	return recovery.InputChanged(r.cfg.StateDir, format, args...)
}

// backfill fills the operators that an edit has added, before any task runs. What
// it writes is committed with the first checkpoint.
func (r *run) backfill() error {
	// It counts as one worker, whichever task it is in.
	r.runners[0].acquireWorker()
	err := r.job.Backfill(time.Now())
	r.runners[0].releaseWorker()
	if err != nil {
		for _, runner := range r.runners {
			err = errors.Join(err, runner.close())
		}
	}
	return err
}

// process runs the tasks until the last checkpoint or a failure.
func (r *run) process(ctx, stop context.Context, cancel context.CancelCauseFunc) (err error) {
	// The first failure cancels the rest, and is kept as the context's cause.
	var goroutines sync.WaitGroup
	r.start = func(f func() error) {
		goroutines.Go(func() {
			job.Guard(f, func(err error) {
				if err != nil {
					cancel(err)
				}
			})
		})
	}
	for _, runner := range r.runners {
		runner.startReading(ctx)
		r.start(func() error { return runner.run(ctx) })
	}
	r.start(func() error { return r.watch(ctx) })
	r.start(func() error {
		return cmp.Or(r.coordinator.Run(ctx, stop, r.job, r.session.Log, r.session.Last, r), errOver)
	})
	goroutines.Wait()
	if err = context.Cause(ctx); errors.Is(err, errOver) {
		err = nil
	}
	for _, runner := range r.runners {
		err = errors.Join(err, runner.close())
	}
	return err
}

// InjectBarrier implements [barrier.Pipeline].
func (r *run) InjectBarrier(b *barrier.Barrier) { r.inject(message{barrier: b}) }

// InjectMarker implements [queryhost.Runtime].
func (r *run) InjectMarker(m *queryhost.FlushMarker) { r.inject(message{marker: m}) }

// RequestCheckpoint implements [queryhost.Runtime].
func (r *run) RequestCheckpoint() { r.coordinator.RequestCheckpoint() }

func (r *run) inject(m message) {
	for _, runner := range r.runners {
		if len(runner.Reads) > 0 {
			runner.inbox <- m
		}
	}
}

// Commit implements [barrier.Pipeline].
func (r *run) Commit(ctx context.Context, c barrier.Checkpoint) error {
	r.session.Last = c.Manifest
	r.measure(c)
	r.queries.Published(c.Manifest.ID)
	// The records count even if the commit fails, since the next run completes it.
	defer r.acknowledge(c.Manifest)
	if err := r.session.Commit(ctx); err != nil {
		return err
	}
	r.update(func() {
		r.stats.Checkpoints++
		r.stats.Finished = c.Manifest.Finished
	})
	return nil
}
