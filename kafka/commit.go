package kafka

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/millrace-streams/millrace/kafka/internal/admin"
	"github.com/millrace-streams/millrace/kafka/internal/group"
	"github.com/millrace-streams/millrace/kafka/internal/txn"
)

// A schedule says when the next commit may be.
type schedule struct {
	earliest time.Time
	lazy     time.Time // for tasks that only the wall clock has moved
}

// lazyCommit keeps an application with no input from writing at every tick of its clocks.
const lazyCommit = time.Second

func (s *session) commitAt() time.Time {
	at := time.Now().Add(time.Minute)
	for _, r := range s.working {
		switch {
		case r.dirty:
			return s.earliest
		case r.ran:
			at = s.lazy
		}
	}
	return at
}

// commit makes all that the tasks have done durable, or ends the session.
func (s *session) commit() error {
	began := time.Now()
	var ran []*replica
	for _, r := range s.working {
		if r.ran || r.dirty {
			ran = append(ran, r)
		}
	}
	if err := s.turn(ran, (*replica).prepare); err != nil {
		return err
	}
	if err := s.checkReshuffles(); err != nil {
		return err
	}
	committed, token := map[admin.TopicPartition]admin.CommittedOffset{}, s.token()
	for _, r := range ran {
		if !r.produced && bytes.Equal(r.entry, r.recorded) {
			continue
		}
		r.recorded = bytes.Clone(r.entry)
		s.producer.WriteProgress(s.progressLog.Partition, "task/"+r.String(), r.recorded)
		for _, in := range r.inputs {
			if !in.global {
				committed[in.TopicPartition] = admin.CommittedOffset{Offset: in.position(), Token: token}
			}
		}
	}
	if s.producer.HasProgress {
		if err := s.transact(committed, s.verify); err != nil {
			return err
		}
		// However slow the brokers are, processing gets its turn.
		took := time.Since(began)
		s.earliest, s.lazy = began.Add(max(s.cfg.CommitEvery, took+min(took, s.cfg.CommitEvery))), began.Add(max(s.cfg.CommitEvery, lazyCommit))
	}
	s.noteProgress(ran)
	return s.each(ran, func(r *replica) error { return r.afterCommit(committed) })
}

// transact commits the open transaction with the group's offsets. member returns
// the assignment under which it may.
func (s *session) transact(committed map[admin.TopicPartition]admin.CommittedOffset, member func(context.Context) (*group.Assignment, error)) error {
	ctx, cancel := context.WithTimeout(s.ctx, s.cfg.TransactionTimeout)
	defer cancel()
	if err := s.producer.Flush(ctx); err != nil {
		return err
	}
	for len(committed) > 0 {
		_, changed := s.group.current()
		as, err := member(ctx)
		if err == nil {
			err = s.producer.AddOffsets(ctx, as, committed)
		}
		if err == nil {
			break
		} else if !errors.Is(err, txn.ErrRebalancing) {
			return err
		}
		// The tasks stay this instance's own through a rebalance, so it need not abort.
		select {
		case <-changed:
		case <-time.After(s.cfg.SessionTimeout / 4):
		case <-ctx.Done():
			return s.cfg.client.Explain("commit", err)
		}
	}
	if err := s.producer.Commit(ctx); err != nil {
		return err
	}
	s.update(func() { s.totals.Commits++ })
	return nil
}

// verify returns the latest assignment, once sure that no other instance has
// committed for a working task in a generation that this one missed.
func (s *session) verify(ctx context.Context) (*group.Assignment, error) {
	as, _ := s.group.current()
	if as.Missed == s.verified {
		return as, nil
	}
	var tps []admin.TopicPartition
	for tp := range s.inputs {
		tps = append(tps, tp)
	}
	if len(tps) > 0 {
		committed, err := s.cluster.AwaitCommitted(ctx, tps...)
		if err != nil {
			return nil, err
		}
		for tp, in := range s.inputs {
			if committed[tp] != in.committed {
				return nil, group.ErrLost
			}
		}
	}
	s.verified = as.Missed
	return as, nil
}

// commitIf commits what has been written outside any task, provided that a test
// passes for the generation in which it does so. The tasks must have committed.
// An offset of -1 is none, so it fences the transaction and does nothing else.
func (s *session) commitIf(test func(*group.Assignment) error) error {
	return s.transact(map[admin.TopicPartition]admin.CommittedOffset{s.progressLog.Partition: {Offset: -1}}, func(context.Context) (*group.Assignment, error) {
		as, _ := s.group.current()
		return as, test(as)
	})
}
