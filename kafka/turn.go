package kafka

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/millrace-streams/millrace/internal/task"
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

	// turns counts the beginnings and ends of turns, so it is odd during one.
	turns atomic.Int64

	served atomic.Int64 // counts the times that a task has been given its turn

	carefulUntil time.Time // zero until the tasks have had their first turn
}

func (s *session) openPace() {
	timer := func(u task.Urgency) *time.Timer {
		t := time.AfterFunc(time.Hour, func() { s.pace.Set(u) })
		t.Stop()
		return t
	}
	s.due, s.overdue = timer(task.Due), timer(task.Overdue)
	if s.pace.OneAtATime, s.pace.MaxBatch = s.setbacks.careful, maxBatch; s.lsm != nil {
		s.pace.MaxBatch = maxLSMBatch
	}
}

// turn is [session.each] for work that keeps to the pace.
func (s *session) turn(replicas []*replica, f func(*replica) error) error {
	if len(replicas) == 0 {
		return s.each(nil, f)
	}
	timeout := s.cfg.TransactionTimeout
	if s.pace.OneAtATime {
		if s.carefulUntil.IsZero() {
			s.carefulUntil = time.Now().Add(2 * timeout)
		}
		s.pace.OneAtATime = time.Now().Before(s.carefulUntil)
	}
	s.pace.Set(task.InTime)
	s.due.Reset(min(dueAfter, timeout/16))
	s.overdue.Reset(min(overdueAfter, timeout/8))
	s.turns.Add(1)
	defer s.turns.Add(1)
	defer s.due.Stop()
	defer s.overdue.Stop()
	return s.each(replicas, f)
}

// pausing is a part's work that has been cut short.
type pausing struct {
	inRun bool

	// held keeps its wall clock still, from when it yields until it may read again.
	// Timers that set themselves anew could otherwise keep it from ever finishing.
	held bool
}

// clock returns the time for the part's next Run.
func (p *part) clock() int64 {
	if p.held {
		return p.Now
	}
	return p.r.now.UnixMilli()
}

// unfinished returns the parts from the last that has something left to fire, or all
// if none has. Those before it must send it nothing meanwhile.
func (r *replica) unfinished() []*part {
	for i, p := range slices.Backward(r.parts) {
		if p.Unfinished() {
			return r.parts[i:]
		}
	}
	return r.parts
}
