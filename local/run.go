package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/state"
)

// A run is one call of [App.Run].
type run struct {
	*App
	id      string // under which it stages output
	log     *checkpoint.Log
	last    *checkpoint.Manifest // the newest published
	job     *job.Job
	runners []*runner // by task index

	start func(func() error) // a goroutine whose failure ends the run

	workers chan struct{} // a token for each task at work; nil for no limit
	ended   chan struct{} // a token from each source task that has read all

	fromLog   *checkpoint.Log // the savepoint's, while last is one
	requests  chan request
	exports   atomic.Int32 // the savepoints being written
	exporters sync.WaitGroup
	over      chan struct{} // closed once the state directory is free
	abandon   chan<- error  // makes Run return before the run is over

	checkpointSoon chan struct{} // asks for a checkpoint soon
	progress       progress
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

	return r.withLog(ctx, func() error {
		defer r.exporters.Wait()
		if err := guard(func() error { return r.takeOver(ctx) }); err != nil || r.job == nil {
			return r.explain(ctx, err)
		}
		defer r.keepStatus()
		defer r.awaitCalls()
		if err := r.backfill(); err != nil {
			returned()
			return errors.Join(r.explain(ctx, err), r.job.Close())
		}
		r.acceptQueries()
		err := r.process(ctx, stop, cancel)
		r.refuseQueries()
		returned()
		return errors.Join(r.explain(ctx, err), r.job.Close())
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

// withLog calls f with the job's checkpoints open, and last set to the newest.
func (r *run) withLog(ctx context.Context, f func() error) (err error) {
	storage, release, err := r.checkpoints(ctx)
	if err != nil {
		return fmt.Errorf("checkpoints: %w", err)
	}
	defer func() { err = errors.Join(err, release()) }()
	if err := r.openLog(ctx, storage); err != nil {
		return err
	}
	if r.last != nil && r.last.Backend == job.Savepoint {
		return fmt.Errorf("%s holds a savepoint, which the job would delete as an old checkpoint; give it as FromSavepoint instead", storage.Locate(""))
	}
	return f()
}

// process runs the tasks until the last checkpoint or a failure.
func (r *run) process(ctx, stop context.Context, cancel context.CancelCauseFunc) (err error) {
	// The first failure cancels the rest, and is kept as the context's cause.
	var goroutines sync.WaitGroup
	r.start = func(f func() error) {
		goroutines.Go(func() {
			err := job.ErrGoexit
			defer func() {
				if err != nil {
					cancel(err)
				}
			}()
			err = guard(f)
		})
	}
	for _, runner := range r.runners {
		runner.startReading(ctx)
		r.start(func() error { return runner.run(ctx) })
	}
	r.start(func() error { return r.watch(ctx) })
	r.start(func() error { return cmp.Or(r.coordinate(ctx, stop), errOver) })
	goroutines.Wait()
	if err = context.Cause(ctx); errors.Is(err, errOver) {
		err = nil
	}
	for _, runner := range r.runners {
		err = errors.Join(err, runner.close())
	}
	return err
}

// guard keeps a panic in a user's source or sink from ending the process.
func guard(f func() error) (err error) {
	defer state.Recover(&err)
	return f()
}
