package local

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/millrace-streams/millrace/internal/statedir"
)

// The lock on the state directory refuses whoever comes second. An App's own run
// and savepoints take turns instead, by way of its locked field.

// announce makes r the current run, unless there is one. From then on savepoints ask it.
func (a *instance) announce(r *run) (ok bool) {
	a.update(func() {
		if ok = a.current == nil; ok {
			a.current, a.ran = r, true
			a.changed.Broadcast()
		}
	})
	return ok
}

// awaitSavepoints takes the turn for the current run.
func (a *instance) awaitSavepoints(ctx context.Context) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	err := a.changed.Wait(ctx, &a.mu, func() bool { return !a.locked })
	a.locked = a.locked || err == nil
	return err
}

// runOrTurn returns the current run or, having taken the turn, nil.
func (a *instance) runOrTurn(ctx context.Context) (*run, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := a.changed.Wait(ctx, &a.mu, func() bool { return a.current != nil || !a.locked }); err != nil {
		return nil, err
	}
	a.locked = a.locked || a.current == nil
	return a.current, nil
}

// exclusively calls f with the state directory locked and no working files in it,
// and ends the caller's turn.
func (a *instance) exclusively(f func() error) (err error) {
	defer a.update(func() {
		a.locked = false
		a.changed.Broadcast()
	})
	defer a.suspendFinalSnapshot()()
	unlock, err := statedir.Lock(a.cfg.StateDir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(a.workDir()), unlock()) }()
	if err := os.RemoveAll(a.workDir()); err != nil {
		return err
	}
	return f()
}

func (a *instance) workDir() string { return statedir.Work(a.cfg.StateDir) }

// connectorContext returns the context for the sources and sinks of one turn.
func (a *instance) connectorContext(ctx context.Context) context.Context {
	return a.cfg.ConnectorContext(ctx, filepath.Join(a.workDir(), "sources"), &a.outages)
}
