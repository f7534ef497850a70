package instance

import (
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

// A pacer cuts the work of a session's tasks by time.
type pacer struct {
	pace            task.Pace
	timeout         time.Duration // of a transaction
	due, overdue    *time.Timer
	oneAtATimeUntil time.Time // zero until the tasks have had their first turn
}

func newPacer(timeout time.Duration, onDisk, oneAtATime bool) *pacer {
	p := &pacer{timeout: timeout}
	timer := func(u task.Urgency) *time.Timer {
		t := time.AfterFunc(time.Hour, func() { p.pace.Set(u) })
		t.Stop()
		return t
	}
	p.due, p.overdue = timer(task.Due), timer(task.Overdue)
	if p.pace.OneAtATime, p.pace.MaxBatch = oneAtATime, maxBatch; onDisk {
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
