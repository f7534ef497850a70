package local

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/millrace-streams/millrace/internal/backend"
	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/job"
)

// Savepoint writes the job's state and input positions to a new location, in a
// form that is self-contained, can be moved, and is tied to no backend or
// partition count. [Config.FromSavepoint] starts a job from it.
//
// While the App runs, it takes a checkpoint for the purpose and processing goes
// on. Otherwise it uses the last checkpoint. All output up to the savepoint has
// been committed when it returns.
func (a *App) Savepoint(ctx context.Context, location string) error {
	return a.savepoint(ctx, location, false)
}

// StopWithSavepoint is like [App.Savepoint], and stops the job at the savepoint,
// so that a job started from it repeats no output. It fires nothing. A location
// that cannot be used is refused before the job is stopped.
func (a *App) StopWithSavepoint(ctx context.Context, location string) error {
	return a.savepoint(ctx, location, true)
}

// A request asks the coordinator for a checkpoint to export. The one who gets
// the reply must call exported on the run.
type request struct {
	stop  bool
	reply chan *checkpoint.Manifest
}

func (a *App) savepoint(ctx context.Context, location string, stop bool) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("millrace: savepoint: %w", err)
		}
	}()
	storage, release, err := a.storage(ctx, location)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, release()) }()
	w, err := job.NewSavepoint(ctx, storage)
	if err != nil {
		return err
	}

	var r *run
	a.update(func() { r = a.current })
	if r != nil {
		ask := request{stop: stop, reply: make(chan *checkpoint.Manifest, 1)}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case r.requests <- ask:
			return r.exportReply(ctx, w, ask.reply)
		case <-r.over:
		}
	}
	return a.exclusively(func() error {
		r := &run{App: a}
		return r.withLog(ctx, func() error {
			if r.last == nil || r.last.Backend == "" {
				return fmt.Errorf("the job in %s has no checkpoint yet; run it first", a.cfg.StateDir)
			}
			if err := r.commit(ctx); err != nil {
				return err
			}
			return r.export(ctx, w, r.last)
		})
	})
}

func (r *run) exportReply(ctx context.Context, w *job.SavepointWriter, reply <-chan *checkpoint.Manifest) error {
	select {
	case <-ctx.Done():
		go func() {
			<-reply
			r.exported()
		}()
		return ctx.Err()
	case m := <-reply:
		defer r.exported()
		if m == nil {
			return errors.New("the job failed before its checkpoint was committed; Run returns the cause")
		}
		return r.export(ctx, w, m)
	}
}

func (r *run) exported() {
	r.exports.Add(-1)
	r.exporters.Done()
}

// exportBytes is the memory for sorting a savepoint's rows.
const exportBytes = 32 << 20

func (r *run) export(ctx context.Context, w *job.SavepointWriter, m *checkpoint.Manifest) (err error) {
	if err := os.MkdirAll(r.workDir(), 0o750); err != nil {
		return err
	}
	dir, err := os.MkdirTemp(r.workDir(), "savepoint-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	return w.Export(ctx, r.log, m, backend.LSMConfig{Dir: dir, MemoryBytes: exportBytes, Logger: r.cfg.Logger})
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
	if err == nil && r.last == nil {
		err = r.begin(ctx, name)
	}
	if err != nil {
		return closeStorage, err
	}
	if saved.Runtime != "" {
		saved.Inputs, saved.Runtime = nil, "" // Kafka's offsets mean nothing to this job's sources.
	}
	if saved.Job != "" {
		saved.Ancestors = append(saved.Ancestors, saved.Job)
	}
	saved.Job, saved.ID, saved.Origin, saved.Finished = r.last.Job, r.last.ID, name, false
	r.last, r.fromLog = saved, log
	return closeStorage, nil
}
