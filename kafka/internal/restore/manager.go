// Package restore keeps the state of an instance's tasks. It opens their checkpoints,
// brings them up to date from their changelogs, and then writes both.
package restore

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/kafka/internal/app"
	"github.com/millrace-streams/millrace/kafka/internal/routine"
)

// A Manager is what the states of one session share.
type Manager struct {
	*app.Env
	session  *routine.Group
	hard     context.Context // outlasts the session, for its last checkpoints
	backends *job.Backends
	inGroup  func() bool
	restorer *restorer
	damage   atomic.Pointer[error] // found in a checkpoint that is in use

	mu       sync.Mutex
	retained map[int]retainedCheckpoint
}

// NewManager finds the checkpoints that earlier sessions have left. inGroup reports
// whether the brokers must still be counting the instance in.
func NewManager(hard context.Context, env *app.Env, session *routine.Group, backends *job.Backends, inGroup func() bool) (*Manager, error) {
	restorer, err := newRestorer(env.Cluster.Config)
	if err != nil {
		return nil, err
	}
	mgr := &Manager{Env: env, session: session, hard: hard, backends: backends, inGroup: inGroup, restorer: restorer, retained: map[int]retainedCheckpoint{}}
	mgr.findRetained()
	return mgr, nil
}

// Run applies changelogs until the session ends.
func (mgr *Manager) Run() error { return mgr.restorer.run(mgr.session.Context()) }

// Disconnect closes the client that reads the changelogs.
func (mgr *Manager) Disconnect() { mgr.restorer.client.Close() }

// Damage returns what has been found wrong with a checkpoint that is in use, or nil.
func (mgr *Manager) Damage() error {
	if err := mgr.damage.Load(); err != nil {
		return *err
	}
	return nil
}
