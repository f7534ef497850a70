package local

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// A run is one call of [App.Run].
type run struct {
	*App
	id      string // under which it stages output
	log     *checkpoint.Log
	last    *checkpoint.Manifest // the newest published
	job     *job.Job
	runners []*runner // by task index

	workers chan struct{} // a token for each task at work; nil for no limit
	ended   chan struct{} // a token from each source task that has read all

	fromLog   *checkpoint.Log // the savepoint's, while last is one
	requests  chan request
	exports   atomic.Int32 // the savepoints being written
	exporters sync.WaitGroup
	over      chan struct{} // closed once the state directory is free
	abandon   chan<- error  // makes Run return before the run is over

	hurry    chan struct{} // asks for a checkpoint soon
	progress progress
}

// errOver ends the goroutines of a run that has made its last checkpoint.
var errOver = errors.New("the run is over")

func (r *run) run(stop context.Context) (err error) {
	// A stop has to leave the tasks and sinks running for a last checkpoint.
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(stop))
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
		r.admit()
		err := r.process(ctx, stop, cancel)
		r.dismiss()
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
	storage, release, err := r.storage(ctx, cmp.Or(r.cfg.Checkpoints, filepath.Join(r.cfg.StateDir, "checkpoints")))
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
	start := func(f func() error) {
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
		for _, p := range runner.partitions {
			start(func() error { return p.read(ctx) })
		}
		start(func() error { return runner.run(ctx) })
	}
	start(func() error { return r.watch(ctx) })
	start(func() error { return cmp.Or(r.coordinate(ctx, stop), errOver) })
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

// restore completes the commit of the last checkpoint, checks the inputs against
// it, and opens the job from it, unless that has finished.
func (r *run) restore(ctx context.Context) (err error) {
	release, err := r.origin(ctx)
	defer func() { err = errors.Join(err, release()) }()
	if err != nil {
		return err
	}
	r.id = runID(r.last.Job, r.log.Run())
	r.update(func() { r.jobs = append(slices.Clone(r.last.Ancestors), r.last.Job) })
	if err := r.commit(ctx); err != nil {
		return err
	}
	if err := r.discard(ctx); err != nil {
		return err
	}
	inputs, err := r.listInputs(ctx)
	r.update(func() { r.stats.Resumed, r.stats.Finished = len(r.last.Inputs) > 0, r.last.Finished && err == nil })
	if err != nil || r.last.Finished {
		return err
	}
	if err := r.open(ctx, inputs, cmp.Or(r.cfg.Partitions, r.last.Partitions, runtime.GOMAXPROCS(0))); err != nil {
		return err
	}
	r.update(func() { r.counts, r.watched = make([]task.Counts, len(r.runners)), r.job })
	return nil
}

func newJobID() string {
	now := strings.Replace(time.Now().UTC().Format("20060102T150405.000"), ".", "", 1)
	return now + strings.ToLower(rand.Text()[:6])
}

// open restores the tasks and joins them up.
func (r *run) open(ctx context.Context, inputs map[string][]task.Origin, partitions int) (err error) {
	r.job, err = job.Open(ctx, job.Config{
		Plan: r.plan, Partitions: partitions, Inputs: inputs,
		Backend: r.cfg.Backend.String(), Dir: filepath.Join(r.workDir(), "lsm"), MemoryBytes: r.cfg.MemoryBytes, CacheBytes: r.cfg.CacheBytes,
		Lead: r.cfg.MaxLead, StallAfter: r.cfg.StallAfter,
		MaxAhead: r.cfg.MaxAhead, Logger: r.cfg.Logger, Log: r.log, From: r.last,
		FromLog: r.fromLog, DropUnclaimed: r.cfg.DropUnclaimedState,
		Connect: func(t *job.Task) (task.Transport, func()) {
			runner := &runner{Task: t, shared: r, woken: make(chan struct{}, 1), turn: make(chan struct{}, 1)}
			r.runners = append(r.runners, runner)
			return runner, runner.wake
		},
		Output: func(t *job.Task, out *graph.Output) any { return r.sinks[out.Topic].open(r.runners[t.Index], out) },
	})
	if err != nil {
		if r.fromLog != nil {
			return fmt.Errorf("savepoint %s: %w", r.last.Origin, err)
		}
		return fmt.Errorf("state directory %s: %w", r.cfg.StateDir, err)
	}
	if r.cfg.Workers > 0 {
		r.workers = make(chan struct{}, r.cfg.Workers)
	}
	r.ended = make(chan struct{}, len(r.runners))
	r.connect()
	for _, runner := range r.runners {
		for _, origin := range runner.Reads {
			rows := batchRows(len(inputs[origin.Topic]))
			runner.partitions = append(runner.partitions, r.sources[origin.Topic].open(runner, r.job.Saved(origin), rows))
		}
	}
	r.trackProgress()
	return nil
}
