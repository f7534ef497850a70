package instance

import (
	"context"
	"path/filepath"
	"slices"
	"time"

	"github.com/millrace-streams/millrace/internal/kafka/admin"
	"github.com/millrace-streams/millrace/kafka/internal/app"
	"github.com/millrace-streams/millrace/kafka/internal/backfill"
	"github.com/millrace-streams/millrace/kafka/internal/bulk"
	"github.com/millrace-streams/millrace/kafka/internal/commit"
	"github.com/millrace-streams/millrace/kafka/internal/group"
	"github.com/millrace-streams/millrace/kafka/internal/worker"
)

// commitAt returns when the tasks' work has to be committed.
func (s *session) commitAt() time.Time {
	var work commit.Work
	for _, r := range s.working {
		work = work.Merge(r.Work)
	}
	if at, due := s.commits.Due(work); due {
		return at
	}
	return time.Now().Add(time.Minute)
}

// commit makes all that the tasks have done durable, or ends the session.
func (s *session) commit() error {
	if err := s.reachBoundaries(); err != nil {
		return err
	}
	ran := slices.DeleteFunc(slices.Clone(s.working), func(r *worker.Replica) bool { return !r.Uncommitted() })
	step := s.commits.Begin(time.Now())
	if step == commit.Prepare {
		step = s.commits.Advance(s.prepare(ran))
	}
	if err := s.consumer.ReadAhead(s.routines, func() error { return s.transact(step) }); err != nil {
		return err
	}
	s.noteProgress(ran)
	if err := s.each(ran, (*worker.Replica).AfterCommit); err != nil {
		return err
	}
	if err := s.complete(ran); err != nil {
		return err
	}
	return s.consumer.Receive(nil)
}

// commitFenced commits what has been written outside any task. The tasks must have committed.
func (s *session) commitFenced(fence commit.Fence) error {
	return s.transact(s.commits.BeginFenced(s.Progress.Partition, fence))
}

func (s *session) prepare(ran []*worker.Replica) commit.Result {
	if err := s.consumer.ReadAhead(s.routines, func() error { return s.drain(ran) }); err != nil {
		return commit.Result{Err: err}
	}
	offsets, token := commit.Offsets{}, s.token()
	for _, r := range ran {
		if err := r.Record(offsets, token); err != nil {
			return commit.Result{Err: err}
		}
	}
	return commit.Result{Wrote: s.producer.HasProgress, Offsets: offsets}
}

// drain has the tasks write all but their entries in the progress log.
func (s *session) drain(ran []*worker.Replica) error {
	if err := s.turn(ran, (*worker.Replica).Prepare); err != nil {
		return err
	}
	if err := s.run.reshuffles.Check(); err != nil || !slices.ContainsFunc(ran, (*worker.Replica).Shuffled) {
		return err
	}
	ctx, cancel := context.WithTimeout(s.ctx, s.cfg.Client.TransactionTimeout)
	defer cancel()
	return s.producer.Flush(ctx)
}

// transact carries out the steps of a commit that need the brokers.
func (s *session) transact(step commit.Step) error {
	ctx, cancel := context.WithTimeout(s.ctx, s.cfg.Client.TransactionTimeout)
	defer cancel()
	var rebalanced <-chan struct{}
	for step != commit.Done && step != commit.Abort {
		var r commit.Result
		switch step {
		case commit.Flush:
			r.Err = s.producer.Flush(ctx)
		case commit.ReadAssignment:
			r.Assignment, rebalanced = s.group.Current()
			r.Err = context.Cause(s.ctx)
		case commit.FetchOffsets:
			r.Offsets, r.Err = s.Cluster.AwaitCommitted(ctx, s.commits.Owned()...)
		case commit.AddOffsets:
			as, offsets := s.commits.Pending()
			r.Err = s.producer.AddOffsets(ctx, as, offsets)
		case commit.AwaitRebalance:
			select {
			case <-rebalanced:
			case <-time.After(s.cfg.SessionTimeout / 4):
			case <-ctx.Done():
				r.Err = s.cfg.Client.Explain("commit", group.ErrRebalancing)
			}
		case commit.End:
			if r.Err = s.producer.Commit(ctx); r.Err == nil {
				s.Meter.Update(func(t *app.Totals) { t.Commits++ })
			}
			r.Now = time.Now()
		}
		step = s.commits.Advance(r)
	}
	return s.commits.Err()
}

// CommitDocument implements [worker.Loop].
func (s *session) CommitDocument(key string, v any) {
	s.mail.Post(func() error {
		s.producer.WriteDocument(key, v)
		return s.commit()
	})
}

// RecordMetadata implements [worker.Loop].
func (s *session) RecordMetadata(task context.Context, missed int) error {
	return s.mail.Call(task, func() error {
		if task.Err() != nil {
			return nil // Its next owner will.
		}
		if err := s.commit(); err != nil {
			return err
		}
		// It may take long, for an open transaction or many rows, and can be done again.
		ctx, cancel := context.WithCancel(s.ctx)
		defer cancel()
		defer context.AfterFunc(s.run.stop, cancel)()
		tx := bulk.Transaction{Producer: s.producer, Session: s.routines, Commit: func() error { return s.commitFenced(commit.SoleOwner(missed)) }}
		err := s.run.starter.Record(ctx, &backfill.Runner{Env: s.Env, Transaction: tx, Dir: filepath.Join(s.run.work, "backfill-"+s.token()), Watchdog: &s.watchdog})
		if err != nil && ctx.Err() != nil {
			return admin.Retriable(err)
		}
		return err
	})
}
