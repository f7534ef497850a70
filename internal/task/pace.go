package task

import (
	"math"
	"sync/atomic"
)

// A Pace is how a runtime that must commit on time tells its tasks to cut their
// work short. They stop between two records, in a state that can be committed, and
// go on in their next [Task.Run]. A nil *Pace never asks them to.
type Pace struct {
	// OneAtATime has the tasks take on one record at a time. It may change between Runs.
	OneAtATime bool

	// MaxBatch limits [Task.BatchQuota], and so how long a task may take to stop after its
	// records have turned slow.
	MaxBatch int

	urgency atomic.Int32
}

// An Urgency is how far the tasks are into their turn.
type Urgency int32

// The urgencies.
const (
	InTime  Urgency = iota
	Due             // the turn is over
	Overdue         // it has been for long
)

// Set may be called from any goroutine.
func (p *Pace) Set(u Urgency) { p.urgency.Store(int32(u)) }

// Yields reports whether work should stop at the next chance.
func (p *Pace) Yields() bool { return p != nil && Urgency(p.urgency.Load()) != InTime }

func (p *Pace) overdue() bool { return Urgency(p.urgency.Load()) == Overdue }

// A Quota is how many records to take on together, for work that cannot stop between
// them. What they cost is not known, so it starts low and grows while they are in time.
type Quota struct {
	pace        *Pace
	size, limit int
}

// Quota returns one that starts at a size, and may grow to a limit.
func (p *Pace) Quota(size, limit int) Quota {
	if p == nil {
		size = limit
	}
	return Quota{p, size, limit}
}

func (p *Pace) batch() Quota {
	if p == nil {
		return p.Quota(1, math.MaxInt32)
	}
	return p.Quota(1, p.MaxBatch)
}

// Size is at least 1.
func (q *Quota) Size() int {
	if q.pace != nil && q.pace.OneAtATime {
		return 1
	}
	return q.size
}

// Done follows the work on so many records.
func (q *Quota) Done(records int) {
	switch {
	case q.pace.Yields():
		q.size = 1
	case records >= q.size:
		q.size = min(2*q.size, q.limit)
	}
}

// Flushed is Done for records that had been held back. Holding fewer costs more
// output, so it takes more to shrink the Quota.
func (q *Quota) Flushed(records int) {
	switch {
	case !q.pace.Yields():
		q.size = min(max(q.size, 4*records), q.limit)
	case q.pace.overdue():
		q.size = max(min(q.size, records)/2, 1)
	}
}

// Fired follows each item of a loop that fires all that is due, which can be more
// than fits in memory or in a transaction. Now and then it enforces the memory
// budget, so the loop may hold no more than [state.Set.EnforceBudget] allows, and
// must not be inside an Emit.
//
// If it returns true, the loop must stop and leave all that it needs to go on in
// state. The output watermark then stays as it was, and the task is [Task.Unfinished].
func (o *Op) Fired() (stop bool) {
	if o.State.Admit(1); o.fired%BatchSize == BatchSize-1 {
		o.State.EnforceBudget()
	}
	return o.Yield()
}

// Yield is Fired for a loop during which no rows may be evicted.
func (o *Op) Yield() (stop bool) {
	if o.fired++; o.Pace != nil {
		o.FlushOutlets() // What is slow may be downstream.
		o.yielded = o.yielded || o.Pace.Yields()
	}
	return o.yielded
}

// Yielded reports whether the operator has stopped firing in this Run.
func (o *Op) Yielded() bool { return o.yielded }

// Unfinished reports whether the last Run left something that is due. The task can
// be drained and committed, but not rescaled. It should be given no input,
// and run again at the same time, until it has finished.
func (t *Task) Unfinished() bool {
	for _, o := range t.ops {
		if o.yielded {
			return true
		}
	}
	return false
}

// Worked returns a number that grows whenever the task gets on with its records.
func (t *Task) Worked() uint64 { return uint64(t.Counts.Read) + t.received + t.fired }
