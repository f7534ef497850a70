package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"time"

	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/statedir"
	"github.com/millrace-streams/millrace/internal/task"
)

// A rest is the last checkpoint of a run that has ended well, restored for
// queries into tasks that never run. It is loaded by the first query, so a job
// that nobody asks keeps no state in memory once Run has returned.
type rest struct {
	loaded chan struct{}
	cancel context.CancelFunc
	run    *run
	err    error

	idle   *time.Timer
	closed sync.Once
}

// restFor is how long a rest is kept after its last query.
const restFor = 10 * time.Minute

// resting returns the run of the App's rest.
func (a *App) resting(ctx context.Context) (*run, error) {
	var s *rest
	a.update(func() {
		if v := &a.serving; v.sound && v.busy == 0 {
			if v.rest == nil {
				v.rest = a.newRest()
			}
			s = v.rest
			s.idle.Reset(restFor)
		}
	})
	if s == nil {
		return nil, errNotRunning
	}
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-s.loaded:
	}
	if s.err != nil {
		a.endRest(s)
		return nil, fmt.Errorf("%w, and its last checkpoint cannot be read: %w", errNotRunning, s.err)
	}
	return s.run, nil
}

func (a *App) newRest() *rest {
	ctx, cancel := context.WithCancel(context.Background())
	s := &rest{loaded: make(chan struct{}), cancel: cancel, run: &run{App: a}}
	s.idle = time.AfterFunc(restFor, func() { a.endRest(s) })
	go func() {
		defer close(s.loaded)
		if s.err = guard(func() error { return s.run.load(ctx) }); s.err != nil {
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
	return r.withLog(ctx, func() error {
		if r.last == nil || r.last.Backend == "" {
			return errors.New("there is none")
		}
		if err := r.open(ctx, inputsOf(r.last), r.last.Partitions); err != nil {
			return err
		}
		r.expectVisits()
		r.progress.over = true
		return nil
	})
}

func inputsOf(m *checkpoint.Manifest) map[string][]task.Origin {
	inputs := map[string][]task.Origin{}
	for _, in := range m.Inputs {
		inputs[in.Topic] = append(inputs[in.Topic], task.Origin{Topic: in.Topic, Partition: in.Partition})
	}
	return inputs
}

// endRest returns once s has let go of its state and its working files.
func (a *App) endRest(s *rest) {
	s.closed.Do(func() {
		s.idle.Stop()
		s.cancel()
		<-s.loaded
		if s.err == nil {
			s.run.dismiss()
		}
		if s.run.job != nil {
			if err := errors.Join(s.run.job.Close(), a.clearWorkDir()); err != nil {
				a.cfg.Logger.Warn("the state that was kept for queries could not be closed", "cause", err)
			}
		}
		a.update(func() { a.serving.rest = nil })
	})
}

// clearWorkDir deletes the working files, unless another run has the directory.
func (a *App) clearWorkDir() error {
	if _, err := os.Stat(a.workDir()); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if unlock, err := statedir.Lock(a.cfg.StateDir); err == nil {
		return errors.Join(os.RemoveAll(a.workDir()), unlock())
	}
	return nil
}

// wakeFromRest ends any rest, and allows none until its result is called.
func (a *App) wakeFromRest() (done func()) {
	var s *rest
	a.update(func() {
		a.serving.busy++
		s = a.serving.rest
	})
	if s != nil {
		a.endRest(s)
	}
	return func() { a.update(func() { a.serving.busy-- }) }
}
