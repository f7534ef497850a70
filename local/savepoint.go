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
	"github.com/millrace-streams/millrace/local/internal/barrier"
	"github.com/millrace-streams/millrace/local/internal/recovery"
)

func (a *instance) Savepoint(ctx context.Context, location string, stop bool) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("millrace: savepoint: %w", err)
		}
	}()
	storage, release, err := a.cfg.OpenStorage(ctx, location)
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
		err = r.coordinator.Export(ctx, stop, func(m *checkpoint.Manifest) error { return a.export(ctx, w, r.session.Log, m) })
		if !errors.Is(err, barrier.ErrClosed) {
			return err
		}
	}
}

// exportStopped exports the last checkpoint, unless a run is to be asked after all.
func (a *instance) exportStopped(ctx context.Context, w *job.SavepointWriter, stop bool) (again bool, err error) {
	ctx = a.connectorContext(ctx)
	err = a.exclusively(func() error {
		return a.withSession(ctx, func(s *recovery.Session) error {
			none := !s.HasCheckpoint()
			if again = (none || stop && !s.Last.Finished) && a.aboutToRun(ctx); again {
				return nil
			}
			if none {
				return fmt.Errorf("the job in %s has no checkpoint yet; run it first", a.cfg.StateDir)
			}
			if err := s.CommitAll(ctx); err != nil {
				return err
			}
			return a.export(ctx, w, s.Log, s.Last)
		})
	})
	return again && err == nil, err
}

// startGrace is how long a goroutine that has been started to call Run gets to do so.
const startGrace = time.Second

// aboutToRun reports whether a run waits for its turn, or the first comes soon.
func (a *instance) aboutToRun(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, startGrace)
	defer cancel()
	a.mu.Lock()
	defer a.mu.Unlock()
	_ = a.changed.Wait(ctx, &a.mu, func() bool { return a.ran }) // It may never be.
	return a.current != nil
}

// exportBytes is the memory for sorting a savepoint's rows.
const exportBytes = 32 << 20

func (a *instance) export(ctx context.Context, w *job.SavepointWriter, log *checkpoint.Log, m *checkpoint.Manifest) (err error) {
	if err := os.MkdirAll(a.workDir(), 0o750); err != nil {
		return err
	}
	dir, err := os.MkdirTemp(a.workDir(), "savepoint-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	return w.Export(ctx, log, m, backend.LSMConfig{Dir: dir, MemoryBytes: exportBytes})
}
