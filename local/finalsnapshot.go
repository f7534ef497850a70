package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"time"

	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/statedir"
	"github.com/millrace-streams/millrace/local/internal/queryhost"
	"github.com/millrace-streams/millrace/local/internal/recovery"
)

// A finalSnapshot is the last checkpoint of a run that has ended well, restored for
// queries into tasks that never run. It is loaded by the first query, so a job
// that nobody asks keeps no state in memory once Run has returned.
type finalSnapshot struct {
	loaded chan struct{}
	cancel context.CancelFunc
	run    *run
	err    error

	idle   *time.Timer
	closed sync.Once
}

// finalSnapshotTTL is how long a finalSnapshot is kept after its last query.
const finalSnapshotTTL = 10 * time.Minute

// finalSnapshotRun returns the run of the App's finalSnapshot, which it loads if need be.
func (a *instance) finalSnapshotRun(ctx context.Context) (*run, error) {
	var s *finalSnapshot
	a.update(func() {
		if v := &a.serving; v.checkpointed && v.busy == 0 {
			if v.final == nil {
				v.final = a.loadFinalSnapshot()
			}
			s = v.final
			s.idle.Reset(finalSnapshotTTL)
		}
	})
	if s == nil {
		return nil, queryhost.ErrNotRunning
	}
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-s.loaded:
	}
	if s.err != nil {
		a.closeFinalSnapshot(s)
		return nil, fmt.Errorf("%w, and its last checkpoint cannot be read: %w", queryhost.ErrNotRunning, s.err)
	}
	return s.run, nil
}

func (a *instance) loadFinalSnapshot() *finalSnapshot {
	ctx, cancel := context.WithCancel(context.Background())
	s := &finalSnapshot{loaded: make(chan struct{}), cancel: cancel, run: &run{instance: a}}
	s.idle = time.AfterFunc(finalSnapshotTTL, func() { a.closeFinalSnapshot(s) })
	go func() {
		defer close(s.loaded)
		if s.err = job.Try(func() error { return s.run.load(ctx) }); s.err != nil {
			s.err = errors.New(s.err.Error()) // a cancelled load is not the query's own ending
		}
	}()
	return s
}

// load restores the last checkpoint. It has the state directory only meanwhile,
// so that serving a job's results keeps no other run from starting.
func (r *run) load(ctx context.Context) (err error) {
	unlock, err := statedir.Lock(r.cfg.StateDir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, unlock()) }()
	return r.withSession(ctx, func(s *recovery.Session) error {
		if err := s.LoadLast(ctx, r); err != nil {
			return err
		}
		r.session = s
		r.tasks.Queries.Stop()
		return nil
	})
}

// closeFinalSnapshot returns once s has let go of its state and its working files.
func (a *instance) closeFinalSnapshot(s *finalSnapshot) {
	s.closed.Do(func() {
		s.idle.Stop()
		s.cancel()
		<-s.loaded
		if s.err == nil {
			s.run.tasks.Queries.Close()
		}
		if s.run.tasks != nil {
			if err := errors.Join(s.run.tasks.Job.Close(), a.clearWorkDir()); err != nil {
				a.cfg.Logger.Warn("the state that was kept for queries could not be closed", "cause", err)
			}
		}
		a.update(func() { a.serving.final = nil })
	})
}

// clearWorkDir deletes the working files, unless another run has the directory.
func (a *instance) clearWorkDir() error {
	if _, err := os.Stat(a.workDir()); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if unlock, err := statedir.Lock(a.cfg.StateDir); err == nil {
		return errors.Join(os.RemoveAll(a.workDir()), unlock())
	}
	return nil
}

// suspendFinalSnapshot closes any finalSnapshot, and allows no other until its result is called.
func (a *instance) suspendFinalSnapshot() (done func()) {
	var s *finalSnapshot
	a.update(func() {
		a.serving.busy++
		s = a.serving.final
	})
	if s != nil {
		a.closeFinalSnapshot(s)
	}
	return func() { a.update(func() { a.serving.busy-- }) }
}
