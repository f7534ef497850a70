package local

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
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
	id      string // of the job
	log     *checkpoint.Log
	last    *checkpoint.Manifest // the newest published
	job     *job.Job
	runners []*runner // by task index

	workers chan struct{} // a token for each task at work; nil for no limit
	ended   chan struct{} // a token from each source task that has read all
}

// errOver ends the goroutines of a run that has made its last checkpoint.
var errOver = errors.New("the run is over")

var errGoexit = errors.New("a function, source or sink ended its goroutine with runtime.Goexit, as a test's Fatal does; have it panic or return an error instead")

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

	var inputs map[string][]task.Origin
	if err := guard(func() (err error) {
		inputs, err = r.recover(ctx)
		return err
	}); err != nil || r.last.Finished {
		return err
	}
	work := filepath.Join(r.cfg.StateDir, "work")
	if err := os.RemoveAll(work); err != nil {
		return err
	}
	if err := r.open(ctx, inputs, work); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.job.Close(), os.RemoveAll(work)) }()

	// The first failure cancels the rest, and is kept as the context's cause.
	var goroutines sync.WaitGroup
	start := func(f func() error) {
		goroutines.Go(func() {
			err := errGoexit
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

// recover finds the last checkpoint, completes its commit, and checks the
// inputs against it.
func (r *run) recover(ctx context.Context) (map[string][]task.Origin, error) {
	r.log = checkpoint.Open(checkpoint.Dir(filepath.Join(r.cfg.StateDir, "checkpoints")))
	var err error
	if r.last, err = r.log.Latest(ctx); err != nil {
		return nil, err
	}
	if r.last == nil {
		// The job's id is saved before any output bears it, so that a crash leaves
		// no staged files that the next run does not know as its own.
		r.last = &checkpoint.Manifest{Job: newJobID(), ID: 1, Time: time.Now()}
		if err := r.log.Publish(ctx, r.last); err != nil {
			return nil, err
		}
	}
	r.id = r.last.Job
	if err := r.commit(ctx); err != nil {
		return nil, err
	}
	for _, out := range r.plan.Outputs {
		if err := r.sinks[out.Topic].Discard(ctx, r.id); err != nil {
			return nil, fmt.Errorf("output %q: %w", out.Topic, err)
		}
	}
	inputs, err := r.listInputs(ctx)
	r.update(func() { r.stats.Resumed, r.stats.Finished = len(r.last.Inputs) > 0, r.last.Finished && err == nil })
	return inputs, err
}

func newJobID() string {
	now := strings.Replace(time.Now().UTC().Format("20060102T150405.000"), ".", "", 1)
	return now + strings.ToLower(rand.Text()[:6])
}

// open restores the tasks and joins them up.
func (r *run) open(ctx context.Context, inputs map[string][]task.Origin, dir string) (err error) {
	r.job, err = job.Open(ctx, job.Config{
		Plan: r.plan, Partitions: cmp.Or(r.cfg.Partitions, r.last.Partitions, runtime.GOMAXPROCS(0)), Inputs: inputs,
		Backend: r.cfg.Backend.String(), Dir: dir, MemoryBytes: r.cfg.MemoryBytes, CacheBytes: r.cfg.CacheBytes,
		MaxAhead: r.cfg.MaxAhead, Logger: r.cfg.Logger, Log: r.log, From: r.last,
		Connect: func(t *job.Task) (task.Transport, func()) {
			runner := &runner{Task: t, shared: r, woken: make(chan struct{}, 1)}
			r.runners = append(r.runners, runner)
			return runner, runner.wake
		},
		Output: func(t *job.Task, out *graph.Output) any { return r.sinks[out.Topic].open(r.runners[t.Index], out) },
	})
	if err != nil {
		return fmt.Errorf("state directory %s: %w", r.cfg.StateDir, err)
	}
	if r.cfg.Workers > 0 {
		r.workers = make(chan struct{}, r.cfg.Workers)
	}
	r.ended = make(chan struct{}, len(r.runners))
	r.update(func() { r.counts = make([]task.Counts, len(r.runners)) })
	r.connect()
	for _, runner := range r.runners {
		for _, origin := range runner.Reads {
			rows := batchRows(len(inputs[origin.Topic]))
			runner.partitions = append(runner.partitions, r.sources[origin.Topic].open(runner, r.job.Saved(origin), rows))
		}
	}
	return nil
}
