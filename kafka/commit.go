package kafka

import (
	"bytes"
	"context"
	"errors"
	"time"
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
		case r.stirred:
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
		if r.ran || r.stirred {
			ran = append(ran, r)
		}
	}
	if err := s.turn(ran, (*replica).prepare); err != nil {
		return err
	}
	if err := s.checkReshuffles(); err != nil {
		return err
	}
	marks, token := map[place]mark{}, s.token()
	for _, r := range ran {
		if !r.produced && bytes.Equal(r.entry, r.recorded) {
			continue
		}
		r.recorded = bytes.Clone(r.entry)
		s.producer.note(s.ledger.at, "task/"+r.String(), r.recorded)
		for _, in := range r.inputs {
			if !in.global {
				marks[in.place] = mark{in.position(), token}
			}
		}
	}
	if s.producer.noted {
		if err := s.transact(marks, s.verify); err != nil {
			return err
		}
		// However slow the brokers are, processing gets its turn.
		took := time.Since(began)
		s.earliest, s.lazy = began.Add(max(s.cfg.CommitEvery, took+min(took, s.cfg.CommitEvery))), began.Add(max(s.cfg.CommitEvery, lazyCommit))
	}
	s.noteProgress(ran)
	return s.each(ran, func(r *replica) error { return r.settle(marks) })
}

// transact commits the open transaction with the group's offsets. member returns
// the assignment under which it may.
func (s *session) transact(marks map[place]mark, member func(context.Context) (*assignment, error)) error {
	ctx, cancel := context.WithTimeout(s.ctx, s.cfg.TransactionTimeout)
	defer cancel()
	if err := s.producer.flush(ctx); err != nil {
		return err
	}
	for len(marks) > 0 {
		_, changed := s.group.current()
		as, err := member(ctx)
		if err == nil {
			err = s.producer.addOffsets(ctx, as, marks)
		}
		if err == nil {
			break
		} else if !errors.Is(err, errOutdated) {
			return err
		}
		// The tasks stay this instance's own through a rebalance, so it need not abort.
		select {
		case <-changed:
		case <-time.After(s.cfg.SessionTimeout / 4):
		case <-ctx.Done():
			return s.cfg.explain("commit", err)
		}
	}
	if err := s.producer.end(ctx); err != nil {
		return err
	}
	s.update(func() { s.tally.Commits++ })
	return nil
}

// verify returns the latest assignment, once sure that no other instance has
// committed for a working task in a generation that this one missed.
func (s *session) verify(ctx context.Context) (*assignment, error) {
	as, _ := s.group.current()
	if as.gaps == s.verified {
		return as, nil
	}
	var places []place
	for at := range s.inputs {
		places = append(places, at)
	}
	if len(places) > 0 {
		marks, err := s.cluster.mustFetchMarks(ctx, places...)
		if err != nil {
			return nil, err
		}
		for at, in := range s.inputs {
			if marks[at] != in.committed {
				return nil, errLost
			}
		}
	}
	s.verified = as.gaps
	return as, nil
}

// commitIf commits what has been written outside any task, provided that a test
// passes for the generation in which it does so. The tasks must have committed.
// An offset of -1 is none, so it fences the transaction and does nothing else.
func (s *session) commitIf(test func(*assignment) error) error {
	return s.transact(map[place]mark{s.ledger.at: {offset: -1}}, func(context.Context) (*assignment, error) {
		as, _ := s.group.current()
		return as, test(as)
	})
}
