package instance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace-streams/millrace/internal/kafka/admin"
	"github.com/millrace-streams/millrace/kafka/internal/commit"
	"github.com/millrace-streams/millrace/kafka/internal/group"
	"github.com/millrace-streams/millrace/kafka/internal/worker"
)

// This file is what bound sources and sinks add to a session's commits.

var (
	errLongTransaction = errors.New("a source's transaction has not ended within three quarters of TransactionTimeout")
	errSourceAway      = errors.New("a source's server has gone away within one of its transactions")
)

// boundaryPoll is how often a commit that waits for a boundary looks at the time.
const boundaryPoll = 20 * time.Millisecond

// reachBoundaries runs the tasks on until none that is to commit is within a source's transaction.
func (s *session) reachBoundaries() error {
	if s.holdSources(false) {
		return nil
	}
	defer s.mail.Wake()
	for began := time.Now(); ; {
		s.mail.Rest()
		if _, err := s.process(); err != nil {
			return err
		}
		waited, timeout, stopping := time.Since(began), s.cfg.Client.TransactionTimeout, s.run.stop.Err() != nil
		switch late := waited > timeout/4*3; {
		case s.holdSources(waited > timeout/4 || stopping && waited > s.cfg.StopTimeout/4):
			return nil
		case (late || stopping && waited > s.cfg.StopTimeout/4) && s.Outage():
			return admin.Retriable(errSourceAway)
		case late:
			return admin.Retriable(errLongTransaction)
		}
		deadline := time.Now()
		if !slices.ContainsFunc(s.working, func(r *worker.Replica) bool { return r.More }) {
			deadline = deadline.Add(boundaryPoll)
		}
		if err := s.consumer.Receive(s.mail.Poll(s.ctx, s.consumer.Client, deadline)); err != nil {
			return err
		}
	}
}

func (s *session) holdSources(hurry bool) (held bool) {
	held = true
	for _, r := range s.working {
		held = (!r.Uncommitted() || r.HoldSources(hurry)) && held
	}
	return held
}

// complete has the sinks show what has been committed, and tells the sources of it.
func (s *session) complete(committed []*worker.Replica) error {
	committed = slices.DeleteFunc(slices.Clone(committed), func(r *worker.Replica) bool { return !r.Bound() })
	if len(committed) == 0 {
		return nil
	}
	began := time.Now()
	err := s.each(committed, (*worker.Replica).Complete)
	s.commits.Prolong(time.Now(), time.Since(began))
	return err
}

// commitLast is the commit after which some tasks stop here.
func (s *session) commitLast(leaving []*worker.Replica) error {
	for _, r := range leaving {
		r.Leave()
	}
	return s.commit()
}

// CommitAsOwner implements [worker.Loop].
func (s *session) CommitAsOwner(task context.Context, missed int, key string, v any) error {
	return s.mail.Call(task, func() error {
		select {
		case <-task.Done():
			return nil // Its next owner will.
		default:
		}
		if err := s.commit(); err != nil {
			return err
		}
		s.producer.WriteDocument(key, v)
		return s.commitFenced(commit.SoleOwner(missed))
	})
}

// Outage implements [watchdog.Session].
func (s *session) Outage() bool { return len(s.instance.outages.Current()) > 0 }

// blameSuccessor makes a failure retriable if the instance has been left out of its group. The
// next owner of its tasks discards their staged rows and releases their input, so the first
// sign of that can be any error of a source or sink.
func (s *session) blameSuccessor(err error) error {
	if err == nil || admin.IsRetriable(err) || s.group == nil || s.run.hard.Err() != nil || len(s.Plan.Bound.Sources)+len(s.Plan.Bound.Sinks) == 0 {
		return err
	}
	ctx, cancel := context.WithTimeout(s.run.hard, 2*time.Second)
	defer cancel()
	as, _ := s.group.Current()
	groups, describeErr := s.Cluster.DescribeGroups(ctx, s.Plan.Application)
	described := groups[s.Plan.Application]
	if as == nil || describeErr != nil || described.Err != nil ||
		slices.ContainsFunc(described.Members, func(m kadm.DescribedGroupMember) bool { return m.MemberID == as.MemberID }) {
		return err
	}
	return fmt.Errorf("%w: %s", group.ErrLost, err.Error())
}
