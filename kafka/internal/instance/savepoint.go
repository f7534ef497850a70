package instance

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/kafka/admin"
	"github.com/millrace-streams/millrace/kafka/internal/barrier"
	"github.com/millrace-streams/millrace/kafka/internal/group"
	"github.com/millrace-streams/millrace/kafka/internal/savepoint"
)

// savepointTries is how many rebalances a savepoint sits out.
const savepointTries = 10

// Savepoint implements [job.Host].
func (inst *Instance) Savepoint(ctx context.Context, location string, stop bool) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("millrace: savepoint: %w", err)
		}
	}()
	if checkpoint.MayHoldSecret(location) {
		return fmt.Errorf("the URL of %s has a user or a setting that may be secret, and would be written to the progress topic; leave that out, and have OpenBucket add it", checkpoint.Redact(location))
	}
	storage, release, err := inst.cfg.OpenStorage(ctx, location)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, release()) }()
	for range savepointTries {
		s := inst.session()
		if s == nil {
			return errors.New("this instance is not running; a savepoint is taken from a running application")
		}
		w, err := job.NewSavepoint(ctx, storage)
		if err == nil {
			err = savepoint.Take(ctx, s.ctx, s.Env, s, w, barrier.Barrier{ID: time.Now().UnixNano(), Location: checkpoint.Absolute(location), Hold: stop})
		}
		if !errors.Is(err, barrier.ErrRebalanced) {
			return err
		}
	}
	return barrier.ErrRebalanced
}

// Assignment implements [savepoint.Session].
func (s *session) Assignment() (*group.Assignment, <-chan struct{}) { return s.group.Current() }

// Announce implements [savepoint.Session].
func (s *session) Announce(ctx context.Context, b barrier.Barrier) error {
	result := make(chan error, 1)
	s.mail.Post(func() error {
		err := s.commit()
		// Another instance's barrier may have taken this one's place.
		if err == nil && b.Outcome != "" {
			if err = s.Progress.CatchUp(s.ctx, admin.LogEnd); err == nil && b.Replaced(s.Progress.Log) {
				result <- barrier.ErrReplaced
				return nil
			}
		}
		if err == nil {
			s.producer.WriteDocument(barrier.Key, b)
			err = s.commitFenced(b.Fence)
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
