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

// cutTries is how many rebalances a savepoint sits out.
const cutTries = 10

var errLapsed = errors.New("the group rebalanced while it was being taken; try again once the instances are steady")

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
	for range cutTries {
		_, s := a.snapshot()
		if s == nil {
			return errors.New("this instance is not running; a savepoint is taken from a running application")
		}
		w, err := job.NewSavepoint(ctx, storage)
		if err == nil {
			err = s.takeSavepoint(ctx, w, cut{ID: time.Now().UnixNano(), Location: checkpoint.Absolute(location), Hold: stop})
		}
		if !errors.Is(err, errLapsed) {
			return err
		}
	}
	return errLapsed
}

func (s *session) takeSavepoint(caller context.Context, w *job.SavepointWriter, c cut) (err error) {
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
	c.Generation = as.generation
	defer func() {
		if err != nil || !c.Hold {
			c.Outcome = outcomeResume
			err = cmp.Or(err, s.announce(s.ctx, c, false))
		}
	}()
	if err := s.announce(ctx, c, false); err != nil {
		return err
	}
	parts, err := s.awaitParts(ctx, c, changed)
	if err != nil {
		return err
	}
	recorded, err := document[catalog](s.ledger, catalogKey)
	if err != nil {
		return err
	}
	m := s.assemble(w, parts)
	m.Lineage = recorded.Lineage
	m.Schemas = recorded.Schemas // which know of the dropped fields that rows still have
	if err := w.PublishSynced(ctx, m); err != nil || !c.Hold {
		return err
	}
	c.Outcome = outcomeStop
	if err := s.announce(caller, c, true); err != nil {
		return fmt.Errorf("it was written, but the application may have gone on, so one started from it could repeat output: %s", err.Error())
	}
	return nil
}

// announce commits a cut. If it is fenced, that must be in the cut's generation.
func (s *session) announce(ctx context.Context, c cut, fenced bool) error {
	result := make(chan error, 1)
	s.mail.post(func() error {
		err := s.commit()
		// Another instance's cut may have taken this one's place.
		if err == nil && c.Outcome != "" {
			if err = s.ledger.catchUp(s.ctx, s.cluster, logEnd); err == nil && s.replaced(c) {
				result <- errReplaced
				return nil
			}
		}
		if s.writeDocument(cutKey, c); err == nil {
			err = s.commitIf(func(as *assignment) error {
				if fenced && as.generation != c.Generation {
					return passing{errLapsed}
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

// replaced takes a cut that the ledger has had.
func (s *session) replaced(c cut) bool {
	last, _ := document[cut](s.ledger, cutKey)
	return last.ID != c.ID
}

func (s *session) awaitParts(ctx context.Context, c cut, rebalanced <-chan struct{}) (parts []*savedPart, err error) {
	if err := s.ledger.catchUp(ctx, s.cluster, logEnd); err != nil {
		return nil, err
	}
	waitErr := s.ledger.await(ctx, func() bool {
		for len(parts) < len(s.slots) && err == nil {
			at := s.slots[len(parts)]
			var part *savedPart
			if part, err = document[savedPart](s.ledger, partKey(at)); part.Cut != c.ID {
				break
			}
			if parts = append(parts, part); part.Failure != "" {
				err = fmt.Errorf("task %v: %s", at, part.Failure)
			}
		}
		select {
		case <-rebalanced:
			err = cmp.Or(err, errLapsed)
		default:
		}
		if s.replaced(c) {
			err = errReplaced
		}
		return err != nil || len(parts) == len(s.slots)
	})
	return parts, cmp.Or(err, waitErr)
}

// assemble adds the parts' stores to w, and returns the rest of the manifest.
func (s *session) assemble(w *job.SavepointWriter, parts []*savedPart) checkpoint.Manifest {
	m := checkpoint.Manifest{ID: 1, Time: time.Now(), Runtime: runtimeName, Partitions: 1}
	scalars := map[string][]int64{}
	for i, part := range parts {
		at := s.slots[i]
		for _, store := range s.exported(at) {
			w.AddPart(store, part.Stores[store.Name])
			m.Partitions = max(m.Partitions, at.partition+1)
		}
		for name, value := range part.Scalars {
			scalars[name] = append(scalars[name], value)
		}
		m.Inputs = append(m.Inputs, part.Inputs...)
	}
	for _, name := range slices.Sorted(maps.Keys(scalars)) {
		m.Scalars = append(m.Scalars, checkpoint.Scalar{Name: name, Values: scalars[name]})
	}
	return m
}
