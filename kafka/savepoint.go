package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/kafka/internal/admin"
	"github.com/millrace-streams/millrace/kafka/internal/group"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
	"github.com/millrace-streams/millrace/kafka/internal/progress"
)

// runtimeName marks the manifests whose positions are Kafka's offsets.
const runtimeName = "kafka"

// Savepoint writes the state and input offsets of the whole application to a new
// location, which every instance must be able to write. It can be called on any
// instance that is running. [Config.FromSavepoint] starts an application from it,
// with any partition count, and so does the embedded runtime.
//
// The inputs pause while the repartition topics empty, which takes a few commits
// for each stage. No window fires early. The location goes to the other instances
// through the progress topic, so a URL that may hold a secret is refused.
func (a *App) Savepoint(ctx context.Context, location string) error {
	return a.savepoint(ctx, location, false)
}

// StopWithSavepoint is like [App.Savepoint], and stops every instance at the
// savepoint, so that an application started from it repeats no output.
func (a *App) StopWithSavepoint(ctx context.Context, location string) error {
	return a.savepoint(ctx, location, true)
}

// savepointTries is how many rebalances a savepoint sits out.
const savepointTries = 10

var errRebalanced = errors.New("the group rebalanced while it was being taken; try again once the instances are steady")

func (a *App) savepoint(ctx context.Context, location string, stop bool) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("millrace: savepoint: %w", err)
		}
	}()
	if checkpoint.MayHoldSecret(location) {
		return fmt.Errorf("the URL of %s has a user or a setting that may be secret, and would be written to the progress topic; leave that out, and have OpenBucket add it", checkpoint.Redact(location))
	}
	storage, release, err := checkpoint.OpenStorage(ctx, location, a.cfg.OpenBucket)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, release()) }()
	for range savepointTries {
		_, s := a.snapshot()
		if s == nil {
			return errors.New("this instance is not running; a savepoint is taken from a running application")
		}
		w, err := job.NewSavepoint(ctx, storage)
		if err == nil {
			err = s.takeSavepoint(ctx, w, barrier{ID: time.Now().UnixNano(), Location: checkpoint.Absolute(location), Hold: stop})
		}
		if !errors.Is(err, errRebalanced) {
			return err
		}
	}
	return errRebalanced
}

func (s *session) takeSavepoint(caller context.Context, w *job.SavepointWriter, b barrier) (err error) {
	ctx, cancel := context.WithCancelCause(caller)
	defer cancel(nil)
	defer context.AfterFunc(s.ctx, func() { cancel(fmt.Errorf("this instance left the application: %w", context.Cause(s.ctx))) })()
	as, changed := s.group.current()
	for ; as == nil; as, changed = s.group.current() {
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	b.Generation = as.Generation
	defer func() {
		if err != nil || !b.Hold {
			b.Outcome = outcomeResume
			err = cmp.Or(err, s.announce(s.ctx, b, false))
		}
	}()
	if err := s.announce(ctx, b, false); err != nil {
		return err
	}
	snapshots, err := s.awaitSnapshots(ctx, b, changed)
	if err != nil {
		return err
	}
	recorded, err := progress.Document[plan.Metadata](s.progressLog, plan.MetadataKey)
	if err != nil {
		return err
	}
	m := s.assemble(w, snapshots)
	m.Lineage = recorded.Lineage
	m.Schemas = recorded.Schemas // which know of the dropped fields that rows still have
	if err := w.PublishSynced(ctx, m); err != nil || !b.Hold {
		return err
	}
	b.Outcome = outcomeStop
	if err := s.announce(caller, b, true); err != nil {
		return fmt.Errorf("it was written, but the application may have gone on, so one started from it could repeat output: %s", err.Error())
	}
	return nil
}

// announce commits a barrier. If it is fenced, that must be in the barrier's generation.
func (s *session) announce(ctx context.Context, b barrier, fenced bool) error {
	result := make(chan error, 1)
	s.mail.post(func() error {
		err := s.commit()
		// Another instance's barrier may have taken this one's place.
		if err == nil && b.Outcome != "" {
			if err = s.catchUpProgress(s.ctx, admin.LogEnd); err == nil && s.replaced(b) {
				result <- errReplaced
				return nil
			}
		}
		if s.writeDocument(barrierKey, b); err == nil {
			err = s.commitIf(func(as *group.Assignment) error {
				if fenced && as.Generation != b.Generation {
					return admin.Retriable(errRebalanced)
				}
				return nil
			})
		}
		result <- err
		return err
	})
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-s.ctx.Done():
		if len(result) > 0 {
			return <-result
		}
		return context.Cause(s.ctx)
	}
}

var errReplaced = errors.New("another savepoint was asked for meanwhile; take one at a time")

// replaced takes a barrier that the progress log has had.
func (s *session) replaced(b barrier) bool {
	last, _ := progress.Document[barrier](s.progressLog, barrierKey)
	return last.ID != b.ID
}

func (s *session) awaitSnapshots(ctx context.Context, b barrier, rebalanced <-chan struct{}) (snapshots []*taskSnapshot, err error) {
	if err := s.catchUpProgress(ctx, admin.LogEnd); err != nil {
		return nil, err
	}
	waitErr := s.progressLog.Await(ctx, func() bool {
		for len(snapshots) < len(s.TaskIDs) && err == nil {
			id := s.TaskIDs[len(snapshots)]
			var snapshot *taskSnapshot
			if snapshot, err = progress.Document[taskSnapshot](s.progressLog, snapshotKey(id)); snapshot.Barrier != b.ID {
				break
			}
			if snapshots = append(snapshots, snapshot); snapshot.Failure != "" {
				err = fmt.Errorf("task %v: %s", id, snapshot.Failure)
			}
		}
		select {
		case <-rebalanced:
			err = cmp.Or(err, errRebalanced)
		default:
		}
		if s.replaced(b) {
			err = errReplaced
		}
		return err != nil || len(snapshots) == len(s.TaskIDs)
	})
	return snapshots, cmp.Or(err, waitErr)
}

// assemble adds the snapshots' stores to w, and returns the rest of the manifest.
func (s *session) assemble(w *job.SavepointWriter, snapshots []*taskSnapshot) checkpoint.Manifest {
	m := checkpoint.Manifest{ID: 1, Time: time.Now(), Runtime: runtimeName, Partitions: 1}
	scalars := map[string][]int64{}
	for i, snapshot := range snapshots {
		id := s.TaskIDs[i]
		for _, store := range s.ExportedStores(id) {
			w.AddPart(store, snapshot.Stores[store.Name])
			m.Partitions = max(m.Partitions, id.Partition+1)
		}
		for name, value := range snapshot.Scalars {
			scalars[name] = append(scalars[name], value)
		}
		m.Inputs = append(m.Inputs, snapshot.Inputs...)
	}
	for _, name := range slices.Sorted(maps.Keys(scalars)) {
		m.Scalars = append(m.Scalars, checkpoint.Scalar{Name: name, Values: scalars[name]})
	}
	return m
}
