// Package savepoint takes a savepoint of a running application, and starts a new
// application from one.
package savepoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/millrace-streams/millrace/internal/backend"
	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/kafka/admin"
	"github.com/millrace-streams/millrace/kafka/internal/app"
	"github.com/millrace-streams/millrace/kafka/internal/barrier"
	"github.com/millrace-streams/millrace/kafka/internal/group"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
	"github.com/millrace-streams/millrace/kafka/internal/progress"
)

// A Session is that of the instance which takes a savepoint.
type Session interface {
	// Assignment returns the latest, or nil, and a channel that is closed at the next.
	Assignment() (*group.Assignment, <-chan struct{})
	// Announce commits a barrier, after all that the instance's tasks have done.
	Announce(context.Context, barrier.Barrier) error
}

// Take brings the application to a barrier, and publishes the snapshots that its tasks
// write there. life is the session's context.
func Take(caller, life context.Context, env *app.Env, session Session, w *job.SavepointWriter, b barrier.Barrier) (err error) {
	ctx, cancel := context.WithCancelCause(caller)
	defer cancel(nil)
	defer context.AfterFunc(life, func() { cancel(fmt.Errorf("this instance left the application: %w", context.Cause(life))) })()
	as, changed := session.Assignment()
	for ; as == nil; as, changed = session.Assignment() {
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	b.Generation = as.Generation
	defer func() {
		if err != nil || !b.Hold {
			b.Outcome = barrier.Resume
			err = cmp.Or(err, session.Announce(life, b))
		}
	}()
	if err := session.Announce(ctx, b); err != nil {
		return err
	}
	snapshots, err := awaitSnapshots(ctx, env, b, changed)
	if err != nil {
		return err
	}
	recorded, err := env.Progress.Metadata()
	if err != nil {
		return err
	}
	m := assemble(env, w, snapshots)
	m.Lineage = recorded.Lineage
	m.Schemas = recorded.Schemas // which know of the dropped fields that rows still have
	if err := w.PublishSynced(ctx, m); err != nil || !b.Hold {
		return err
	}
	b.Outcome = barrier.Stop
	if err := session.Announce(caller, b); err != nil {
		return fmt.Errorf("it was written, but the application may have gone on, so one started from it could repeat output: %s", err.Error())
	}
	return nil
}

func awaitSnapshots(ctx context.Context, env *app.Env, b barrier.Barrier, rebalanced <-chan struct{}) (snapshots []*Snapshot, err error) {
	if err := env.Progress.CatchUp(ctx, admin.LogEnd); err != nil {
		return nil, err
	}
	waitErr := env.Progress.Await(ctx, func() bool {
		for len(snapshots) < len(env.Plan.TaskIDs) && err == nil {
			id := env.Plan.TaskIDs[len(snapshots)]
			var snapshot *Snapshot
			if snapshot, err = progress.Document[Snapshot](env.Progress.Log, SnapshotKey(id)); snapshot.Barrier != b.ID {
				break
			}
			if snapshots = append(snapshots, snapshot); snapshot.Failure != "" {
				err = fmt.Errorf("task %v: %s", id, snapshot.Failure)
			}
		}
		select {
		case <-rebalanced:
			err = cmp.Or(err, barrier.ErrRebalanced)
		default:
		}
		if b.Replaced(env.Progress.Log) {
			err = barrier.ErrReplaced
		}
		return err != nil || len(snapshots) == len(env.Plan.TaskIDs)
	})
	return snapshots, cmp.Or(err, waitErr)
}

// assemble adds the snapshots' stores to w, and returns the rest of the manifest.
func assemble(env *app.Env, w *job.SavepointWriter, snapshots []*Snapshot) checkpoint.Manifest {
	m := checkpoint.Manifest{ID: 1, Time: time.Now(), Runtime: app.RuntimeName, Partitions: 1}
	scalars := map[string][]int64{}
	for i, snapshot := range snapshots {
		id := env.Plan.TaskIDs[i]
		for _, store := range env.Plan.ExportedStores(id) {
			w.AddPart(store, snapshot.Stores[store.Name])
			m.Partitions = max(m.Partitions, id.Partition+1)
		}
		for name, value := range snapshot.Scalars {
			scalars[name] = append(scalars[name], value)
		}
		m.Inputs, m.Discovering = append(m.Inputs, snapshot.Inputs...), append(m.Discovering, snapshot.Discovering...)
	}
	for _, name := range slices.Sorted(maps.Keys(scalars)) {
		m.Scalars = append(m.Scalars, checkpoint.Scalar{Name: name, Values: scalars[name]})
	}
	return m
}

// A Snapshot is one task's share of a savepoint, whose blobs it has written.
type Snapshot struct {
	Barrier int64                        `json:"cut"`
	Failure string                       `json:"failure,omitempty"`
	Stores  map[string][]checkpoint.Blob `json:"stores,omitempty"`
	Scalars map[string]int64             `json:"scalars,omitempty"`
	Inputs  []checkpoint.Input           `json:"inputs,omitempty"`

	Discovering []string `json:"discovering,omitempty"`
}

// SnapshotKey returns the key of a task's snapshot in the progress log.
func SnapshotKey(id plan.TaskID) string { return "part/" + id.String() }

// exportBytes is the memory for sorting one task's rows.
const exportBytes = 8 << 20

// Export writes a task's stores from one of its checkpoints to the savepoint's location,
// and notes the outcome. It sorts them under workDir.
func (s *Snapshot) Export(ctx context.Context, env *app.Env, id plan.TaskID, log *checkpoint.Log, m checkpoint.Manifest, location, workDir string) {
	storage, release, err := env.Settings.OpenStorage(ctx, location)
	if err == nil {
		dir := filepath.Join(workDir, "savepoint-"+id.String())
		m.Stores = env.Plan.ExportedStores(id)
		s.Stores, err = job.ExportPart(ctx, storage, log, &m, backend.LSMConfig{Dir: dir, MemoryBytes: exportBytes})
		err = errors.Join(err, release(), os.RemoveAll(dir))
	}
	if err != nil {
		s.Failure = err.Error()
	}
}
