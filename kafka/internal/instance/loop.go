package instance

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/millrace-streams/millrace/internal/kafka/admin"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/kafka/internal/app"
	"github.com/millrace-streams/millrace/kafka/internal/worker"
)

// loop takes turns at fetching, processing and committing. The tasks process side
// by side, and all pause for the one transaction that they share.
func (s *session) loop() error {
	for {
		for _, step := range [...]func() error{s.run.reshuffles.Check, s.mail.Drain, s.reassign, s.followBarrier} {
			if err := step(); err != nil {
				return err
			}
		}
		if s.run.stop.Err() != nil || s.barriers.Stopped || s.barriers.Finished && !s.cfg.Linger {
			return s.commitLast(s.working)
		}
		backlog, err := s.process()
		if err == nil && !time.Now().Before(s.commitAt()) {
			err = s.commit()
			backlog = backlog && !slices.ContainsFunc(s.working, func(r *worker.Replica) bool { return !r.More })
		}
		// Fetching on would pile a backlog up, but at each commit a task that has none gets its turn.
		if err == nil && !backlog {
			err = s.consumer.Receive(s.mail.Poll(s.ctx, s.consumer.Client, s.wakeAt()))
		}
		if s.ctx.Err() != nil {
			return context.Cause(s.ctx)
		}
		if err != nil {
			return err
		}
	}
}

// fetchEvery is how long the tasks run before the loop sees to the next fetch, which may
// have records for a worker that has run out.
const fetchEvery = 4 * time.Millisecond

// process runs the tasks until they have nothing to do, their turn is over, or a
// commit is due. It reports whether one has plenty more.
func (s *session) process() (backlog bool, err error) {
	now, version := time.Now(), s.Progress.Version()
	var due []*worker.Replica
	for _, r := range s.working {
		if r.Due(now, version) {
			due = append(due, r)
		}
	}
	// Those that the time ran out for are the first now.
	slices.SortStableFunc(due, func(inst, b *worker.Replica) int { return cmp.Compare(inst.Served, b.Served) })
	until := time.Now().Add(min(fetchEvery, time.Until(s.commits.Earliest())))
	err = s.turn(due, func(r *worker.Replica) error {
		if r.More = true; s.pacer.pace.Yields() && r != due[0] {
			return nil
		}
		r.Served = s.served.Add(1)
		return r.Process(until)
	})
	for _, r := range due {
		backlog = s.consumer.Throttle(r.Inputs) || backlog
	}
	return backlog, err
}

func (s *session) wakeAt() time.Time {
	at := s.commitAt()
	for _, r := range s.working {
		if r.More {
			return time.Now()
		}
		if r.NextTimer() < at.UnixMilli() {
			at = time.UnixMilli(r.NextTimer())
		}
	}
	return at
}

// Wake implements [worker.Loop].
func (s *session) Wake() { s.mail.Wake() }

// followBarrier tells the tasks of a barrier that has begun or ended, and notices the end.
func (s *session) followBarrier() error {
	if s.applied == nil || !s.barriers.Outdated(s.applied) {
		return nil
	}
	if s.barriers.MustCatchUp(s.applied) {
		if err := s.Progress.CatchUp(s.ctx, admin.LogEnd); err != nil {
			return err
		}
	}
	err := s.barriers.Update(s.applied)
	for _, r := range s.working {
		r.NotifyBarrier()
	}
	if s.barriers.Finished {
		s.Meter.Update(func(t *app.Totals) { t.Finished = true })
	}
	return err
}

// finishProbe runs beside the loop.
func (s *session) finishProbe() error {
	if !s.run.reshuffles.Probing() {
		return nil
	}
	if err := s.run.reshuffles.FinishProbe(s.ctx); err != nil {
		return err
	}
	s.mail.Post(func() error {
		for _, r := range s.working {
			r.Wake()
		}
		return nil
	})
	return nil
}

const (
	// dueAfter is how long the tasks may work before they are asked to stop for a
	// commit, and overdueAfter how long before their caches hold less.
	dueAfter     = 100 * time.Millisecond
	overdueAfter = time.Second

	// The most records that a task processes between two looks at its pace. Those of
	// the lsm backend are more, since it reads their rows together.
	maxBatch    = 64
	maxLSMBatch = 256
)

// A pacer cuts the work of a session's tasks by time.
type pacer struct {
	pace            task.Pace
	timeout         time.Duration // of a transaction
	due, overdue    *time.Timer
	oneAtATimeUntil time.Time // zero until the tasks have had their first turn
}

func newPacer(timeout time.Duration, oneAtATime, onLSM bool) *pacer {
	p := &pacer{timeout: timeout}
	timer := func(u task.Urgency) *time.Timer {
		t := time.AfterFunc(time.Hour, func() { p.pace.Set(u) })
		t.Stop()
		return t
	}
	p.due, p.overdue = timer(task.Due), timer(task.Overdue)
	p.pace.OneAtATime, p.pace.MaxBatch = oneAtATime, maxBatch
	if onLSM {
		p.pace.MaxBatch = maxLSMBatch
	}
	return p
}

func (p *pacer) beginTurn() {
	if p.pace.OneAtATime {
		if p.oneAtATimeUntil.IsZero() {
			p.oneAtATimeUntil = time.Now().Add(2 * p.timeout)
		}
		p.pace.OneAtATime = time.Now().Before(p.oneAtATimeUntil)
	}
	p.pace.Set(task.InTime)
	p.due.Reset(min(dueAfter, p.timeout/16))
	p.overdue.Reset(min(overdueAfter, p.timeout/8))
}

func (p *pacer) endTurn() {
	p.overdue.Stop()
	p.due.Stop()
}

// turn is [session.each] for work that keeps to the pace.
func (s *session) turn(replicas []*worker.Replica, f func(*worker.Replica) error) error {
	if len(replicas) == 0 {
		return s.each(nil, f)
	}
	s.pacer.beginTurn()
	defer s.pacer.endTurn()
	return s.watchdog.Turn(func() error { return s.each(replicas, f) })
}
