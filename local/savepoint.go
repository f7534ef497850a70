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

	for {
		r, err := a.runOrTurn(ctx)
		if err != nil {
			return err
		}
		if r == nil {
			if again, err := a.exportStopped(ctx, w, stop); !again {
				return err
			}
			continue
		}
		ask := request{stop: stop, reply: make(chan *checkpoint.Manifest, 1)}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case r.requests <- ask:
			return r.exportReply(ctx, w, ask.reply)
		case <-r.over:
		}
	}
}

// exportStopped exports the last checkpoint, unless a run is to be asked after all.
func (a *App) exportStopped(ctx context.Context, w *job.SavepointWriter, stop bool) (again bool, err error) {
	ctx, r := a.connectorContext(ctx), &run{App: a}
	err = a.exclusively(func() error {
		return r.withLog(ctx, func() error {
			none := r.last == nil || r.last.Backend == ""
			if again = (none || stop && !r.last.Finished) && a.aboutToRun(ctx); again {
				return nil
			}
			if none {
				return fmt.Errorf("the job in %s has no checkpoint yet; run it first", a.cfg.StateDir)
			}
			if err := r.commit(ctx); err != nil {
				return err
			}
			return r.export(ctx, w, r.last)
		})
	})
	return again && err == nil, err
}

// startGrace is how long a goroutine that has been started to call Run gets to do so.
const startGrace = time.Second

// aboutToRun reports whether a run waits for its turn, or the first comes soon.
func (a *App) aboutToRun(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, startGrace)
	defer cancel()
	a.mu.Lock()
	defer a.mu.Unlock()
	for !a.ran && ctx.Err() == nil {
		_ = await(ctx, &a.mu, &a.changed) // The loop checks ctx.
	}
	return a.current != nil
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
