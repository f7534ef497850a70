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
	"time"

	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/task"
)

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
	r.update(func() { r.stats.Resumed, r.stats.Finished = len(r.last.Inputs) > 0, r.finished() && err == nil })
	if err != nil || r.finished() {
		return err
	}
	if r.job == nil { // or else the preflight has loaded it
		if err := r.open(ctx, inputs, r.partitions()); err != nil {
			return err
		}
	}
	r.update(func() { r.counts, r.watched = make([]task.Counts, len(r.runners)), r.job })
	return nil
}

func (r *run) partitions() int {
	return cmp.Or(r.cfg.Partitions, r.last.Partitions, runtime.GOMAXPROCS(0))
}

// begin publishes a new job's first manifest. The job's id is saved before any
// output bears it, so that a crash leaves no staged files that the next run
// does not know as its own. Its savepoint is saved for the same reason: a run
// that forgot it would start from nothing.
func (r *run) begin(ctx context.Context, savepoint string) error {
	r.last = &checkpoint.Manifest{Job: newJobID(), ID: 1, Time: time.Now(), Origin: savepoint}
	return r.log.Publish(ctx, r.last)
}

// origin makes sure that there is a job in the log, and that it is the one from
// the savepoint if one is given. If the job has yet to take a checkpoint of its
// own, it sets the run up to restore its savepoint, until release is called.
func (r *run) origin(ctx context.Context) (release func() error, err error) {
	release = func() error { return nil }
	location := checkpoint.Absolute(r.cfg.FromSavepoint)
	name := checkpoint.Redact(location)
	switch {
	case r.last == nil && location == "" && len(r.cfg.ResumeAt) > 0:
		return release, job.ErrNoSavepoint
	case r.last == nil && location == "":
		return release, r.begin(ctx, "")
	case r.last == nil:
	case location != "" && name != r.last.Origin:
		return release, fmt.Errorf("%s already holds a job that did not start from the savepoint %s; use a new state directory to start from it, or leave the savepoint out to go on with that job", r.cfg.StateDir, name)
	case r.last.Origin == "" || r.last.Backend != "":
		return release, nil
	case location != "":
	case checkpoint.IsBucket(r.last.Origin):
		// The manifest has the URL without its settings, which may be secret.
		return release, fmt.Errorf("the job has yet to take a checkpoint since it started from the savepoint %s; give that as FromSavepoint again", r.last.Origin)
	default:
		location, name = r.last.Origin, r.last.Origin
	}

	storage, closeStorage, err := r.storage(ctx, location)
	if err != nil {
		return release, err
	}
	log, saved, err := job.OpenSavepoint(ctx, storage)
	if err != nil {
		return closeStorage, err
	}
	if err := r.resumeInputs(ctx, saved); err != nil {
		return closeStorage, fmt.Errorf("savepoint %s: %w", name, err)
	}
	if r.last == nil {
		if err := r.begin(ctx, name); err != nil {
			return closeStorage, err
		}
	}
	if saved.Job != "" {
		saved.Ancestors = append(saved.Ancestors, saved.Job)
	}
	saved.Job, saved.ID, saved.Origin, saved.Finished = r.last.Job, r.last.ID, name, false
	r.last, r.fromLog = saved, log
	return closeStorage, nil
}

func newJobID() string {
	now := strings.Replace(time.Now().UTC().Format("20060102T150405.000"), ".", "", 1)
	return now + strings.ToLower(rand.Text()[:6])
}

// open restores the tasks and joins them up.
func (r *run) open(ctx context.Context, inputs map[string][]task.Origin, partitions int) (err error) {
	settings := r.cfg
	settings.Partitions = partitions
	r.job, err = job.Open(ctx, job.Config{
		Settings: settings, Plan: r.plan, Inputs: inputs, SourceTasks: r.sourceTasks(inputs, partitions),
		Dir: filepath.Join(r.workDir(), "lsm"), Log: r.log, From: r.last, FromLog: r.fromLog,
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
	r.assign(inputs)
	r.trackProgress()
	return nil
}
