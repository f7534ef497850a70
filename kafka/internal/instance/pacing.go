package instance

import (
	"sync/atomic"
	"time"

	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/kafka/internal/worker"
)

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

// pacing cuts the work of a session's tasks by time.
type pacing struct {
	pace         task.Pace
	due, overdue *time.Timer

	served atomic.Int64 // counts the times that a task has been given its turn

	oneAtATimeUntil time.Time // zero until the tasks have had their first turn
}

func (s *session) openPace() {
	timer := func(u task.Urgency) *time.Timer {
		t := time.AfterFunc(time.Hour, func() { s.pace.Set(u) })
		t.Stop()
		return t
	}
	s.due, s.overdue = timer(task.Due), timer(task.Overdue)
	if s.pace.OneAtATime, s.pace.MaxBatch = s.run.retries.oneAtATime, maxBatch; s.backends.OnDisk() {
		s.pace.MaxBatch = maxLSMBatch
	}
}

// turn is [session.each] for work that keeps to the pace.
func (s *session) turn(replicas []*worker.Replica, f func(*worker.Replica) error) error {
	if len(replicas) == 0 {
		return s.each(nil, f)
	}
	timeout := s.cfg.Client.TransactionTimeout
	if s.pace.OneAtATime {
		if s.oneAtATimeUntil.IsZero() {
			s.oneAtATimeUntil = time.Now().Add(2 * timeout)
		}
		s.pace.OneAtATime = time.Now().Before(s.oneAtATimeUntil)
	}
	s.pace.Set(task.InTime)
	s.due.Reset(min(dueAfter, timeout/16))
	s.overdue.Reset(min(overdueAfter, timeout/8))
	defer s.due.Stop()
	defer s.overdue.Stop()
	return s.watchdog.Turn(func() error { return s.each(replicas, f) })
}
