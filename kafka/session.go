package kafka

import (
	"context"
	"crypto/rand"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/kafka/internal/admin"
	"github.com/millrace-streams/millrace/kafka/internal/group"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
	"github.com/millrace-streams/millrace/kafka/internal/txn"
)

// A session is an instance's part in the application from joining until it stops,
// or can no longer be sure that its tasks are its own. Nothing uncommitted
// outlives it, so whatever goes wrong, ending the session is safe.
type session struct {
	*run
	*plan.Partitioned
	ctx  context.Context
	fail context.CancelCauseFunc

	group    *membership
	producer *txn.Producer
	consumer *kgo.Client
	restorer *restorer
	builder  job.Builder
	backends *job.Backends

	mail       mailbox
	goroutines sync.WaitGroup
	leaving    sync.Once
	nonce      string
	tokens     atomic.Int64
	probing    atomic.Bool           // the backlog of joined inputs is still being checked
	damage     atomic.Pointer[error] // found in a checkpoint that is in use
	known      atomic.Pointer[cachedAssignment]

	// The loop alone changes the rest. Others read replicas and retained under shared.
	shared   sync.Mutex
	replicas map[int]*replica
	retained map[int]retainedCheckpoint

	working  []*replica // the active ones
	inputs   map[admin.TopicPartition]*input
	applied  *group.Assignment
	verified int // the missed generations that the working tasks are known to have come through
	schedule
	barrierTracker
	pacing
	watching
}

func (r *run) session() (err error) {
	ctx, fail := context.WithCancelCause(r.hard)
	began := time.Now()
	s := &session{
		run: r, ctx: ctx, fail: fail, nonce: rand.Text()[:8],
		replicas: map[int]*replica{}, retained: map[int]retainedCheckpoint{}, inputs: map[admin.TopicPartition]*input{}, watching: watching{over: make(chan struct{})},
	}
	defer func() {
		// The first failure is the cause, and others follow from it.
		if fail(err); err != nil {
			err = context.Cause(ctx)
		}
		if close(s.over); admin.IsRetriable(err) {
			err = s.checkRetry(err, time.Since(began))
		}
		s.close(!admin.IsRetriable(err))
		// Pebble may have met the damage first, and failed with it.
		if damage := s.damage.Load(); damage != nil && err != nil {
			err = *damage
		}
	}()
	if err := s.open(); err != nil {
		if r.stop.Err() != nil {
			return nil
		}
		return err
	}
	r.update(func() { r.current = s })
	defer context.AfterFunc(r.stop, s.mail.wake)()
	s.spawn(func() error { return s.restorer.run(ctx) })
	s.spawn(s.monitor)
	s.spawn(s.finishProbe)
	s.spawn(s.watch)
	return s.loop()
}

func (s *session) open() (err error) {
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	defer context.AfterFunc(s.stop, cancel)()
	if err := s.cfg.client.Retry(ctx, func() error { return s.planTasks(ctx) }); err != nil {
		return err
	}
	if !s.joined {
		s.priorStop = s.stoppedAt()
	}
	s.joined, s.prepared = true, nil
	s.builder = job.Builder{Settings: s.cfg.shared, Plan: s.Plan, TaskCounts: s.TaskCounts, Origins: s.Origins, StoreID: s.StoreID}
	s.backends = job.NewBackends(s.cfg.shared, filepath.Join(s.work, "lsm"), s.stateful())
	s.openPace()
	s.findRetained()
	if err := s.openProducer(ctx); err != nil {
		return err
	}
	if s.consumer, err = s.cfg.client.NewConsumer(); err != nil {
		return err
	}
	if s.restorer, err = newRestorer(s.cfg.client); err != nil {
		return err
	}
	s.group, err = s.join()
	return err
}

func (s *session) openProducer(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, s.cfg.client.SetupTimeout())
	defer cancel()
	err := s.cfg.client.Retry(ctx, func() (err error) {
		s.producer, err = txn.NewProducer(ctx, s.ctx, s.cluster, s.Topics, txn.Options{
			ID: txn.ID(s.Application, s.id), CommitEvery: s.cfg.CommitEvery, AtLeastOnce: s.cfg.AtLeastOnce,
		})
		return err
	})
	if !s.transacted {
		err = s.cfg.client.GiveUp(err)
	}
	s.transacted = s.transacted || err == nil
	return err
}

// stateful counts the tasks, in all instances, that have stores.
func (s *session) stateful() (tasks int) {
	for stage, stores := range s.StageStores {
		if len(stores) > 0 {
			tasks += s.TaskCounts[stage]
		}
	}
	return max(tasks, 1)
}

// close follows the end of the session's context. If it is the run's last, the
// tasks are handed on before their checkpoints are written.
func (s *session) close(last bool) {
	s.disconnect(last)
	s.goroutines.Wait()
	s.update(func() { s.current = nil })
	if s.backends != nil {
		if err := s.backends.Close(); err != nil {
			s.cfg.Logger.Warn("cannot close the lsm backend", "cause", err)
		}
	}
}

// disconnect closes the clients, once.
func (s *session) disconnect(last bool) {
	s.leaving.Do(func() {
		if s.group != nil {
			s.group.close()
		}
		if s.producer != nil {
			s.producer.Close()
		}
		// A consumer takes a second over closing if its brokers are gone, so they do so together.
		if s.consumer != nil {
			s.goroutines.Go(s.consumer.Close)
		}
		if s.restorer != nil {
			s.goroutines.Go(s.restorer.client.Close)
		}
		if last {
			s.leaveGroup()
		}
	})
}

// spawn runs f beside the loop. Its error ends the session.
func (s *session) spawn(f func() error) { s.goroutines.Go(func() { s.guard(f) }) }

func (s *session) guard(f func() error) {
	job.Guard(f, func(err error) {
		if err != nil {
			s.fail(err)
		}
	})
}

// each calls f for some replicas, as many at once as there are workers.
func (s *session) each(replicas []*replica, f func(*replica) error) error {
	var next atomic.Int64
	work := func() error {
		for i := next.Add(1); i <= int64(len(replicas)) && s.ctx.Err() == nil; i = next.Add(1) {
			if err := f(replicas[i-1]); err != nil {
				return err
			}
		}
		return nil
	}
	var others sync.WaitGroup
	for range min(s.cfg.workers(), len(replicas)) - 1 {
		others.Go(func() { s.guard(work) })
	}
	func() {
		defer others.Wait()
		s.guard(work)
	}()
	return context.Cause(s.ctx)
}

// token returns a text that no other subscription or commit has.
func (s *session) token() string { return s.nonce + "." + strconv.FormatInt(s.tokens.Add(1), 36) }
