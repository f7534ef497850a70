// Package commit is the protocol by which an instance commits: when a commit is due,
// its steps, and how a former owner of a task is fenced.
//
// It is a state machine with no I/O and no clock. [Protocol.Begin] returns the first
// [Step]. The caller carries that out, and gives its [Result] to [Protocol.Advance]
// for the next, until that is [Done] or [Abort].
package commit

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/millrace-streams/millrace/internal/kafka/admin"
	"github.com/millrace-streams/millrace/kafka/internal/group"
)

// A Step is what the caller has to do next.
type Step int

// The steps of a commit, in their order.
const (
	// Prepare has the tasks write all that they have changed. It gives Wrote and Offsets.
	Prepare Step = iota
	// Flush waits until the brokers have acknowledged every record.
	Flush
	// ReadAssignment gives the group's latest Assignment.
	ReadAssignment
	// FetchOffsets gives the group's stable Offsets in [Protocol.Owned].
	FetchOffsets
	// AddOffsets adds [Protocol.Pending] to the transaction. The brokers take them
	// only from a member of the present generation.
	AddOffsets
	// AwaitRebalance waits a while for a later assignment than the one that was read.
	AwaitRebalance
	// End commits the transaction. It gives Now.
	End
	// Done says that all is durable.
	Done
	// Abort says that all uncommitted work must be dropped, because of [Protocol.Err].
	// There is no way on from it.
	Abort
)

// Offsets are a group's offsets.
type Offsets = map[admin.TopicPartition]admin.CommittedOffset

// A Result is the outcome of a step. Any step may give Err.
type Result struct {
	Err        error
	Wrote      bool // the transaction has any record
	Offsets    Offsets
	Assignment *group.Assignment
	Now        time.Time
}

// A Fence returns an error if a transaction must not commit under an assignment.
type Fence func(*group.Assignment) error

// A Protocol is one session's state. It has one commit under way at a time.
type Protocol struct {
	Schedule
	owned    Offsets // the last that was committed in each partition of the working tasks
	verified int     // the missed generations that those tasks are known to have come through

	step       Step
	began      time.Time
	fence      Fence // nil for the tasks' commit
	pending    Offsets
	assignment *group.Assignment
	err        error
}

// New returns a protocol that commits at an interval.
func New(every time.Duration) *Protocol {
	return &Protocol{Schedule: Schedule{every: every}, owned: Offsets{}, step: Done}
}

// Begin starts a commit of the tasks' work.
func (p *Protocol) Begin(now time.Time) Step {
	if p.step != Abort {
		p.step, p.began, p.fence, p.pending = Prepare, now, nil, nil
	}
	return p.step
}

// BeginFenced starts a commit of what has been written outside any task. The tasks
// must have committed. It sets the offset -1 in tp, which is no offset, so that the
// brokers check the generation and nothing else changes.
func (p *Protocol) BeginFenced(tp admin.TopicPartition, fence Fence) Step {
	if p.step != Abort {
		p.step, p.fence, p.pending = Flush, fence, Offsets{tp: {Offset: -1}}
	}
	return p.step
}

// Advance takes the result of the last step, and returns the next.
func (p *Protocol) Advance(r Result) Step {
	switch {
	case p.step == Done || p.step == Abort:
	case p.step == AddOffsets && errors.Is(r.Err, group.ErrRebalancing):
		p.step = AwaitRebalance // The tasks stay this instance's own through a rebalance.
	case r.Err != nil:
		p.step, p.err = Abort, r.Err
	default:
		if p.step, p.err = p.next(r); p.err != nil {
			p.step = Abort
		}
	}
	return p.step
}

func (p *Protocol) next(r Result) (Step, error) {
	switch p.step {
	case Prepare:
		if p.pending = r.Offsets; !r.Wrote {
			return Done, nil
		}
		return Flush, nil
	case Flush:
		if len(p.pending) == 0 {
			return End, nil
		}
		return ReadAssignment, nil
	case ReadAssignment:
		switch p.assignment = r.Assignment; {
		case p.fence != nil:
			return AddOffsets, p.fence(p.assignment)
		case p.MustVerify(p.assignment):
			return FetchOffsets, nil
		}
		return AddOffsets, p.Verify(p.assignment, nil)
	case FetchOffsets:
		return AddOffsets, p.Verify(p.assignment, r.Offsets)
	case AddOffsets:
		return End, nil
	case AwaitRebalance:
		return ReadAssignment, nil
	}
	if p.fence == nil {
		maps.Copy(p.owned, p.pending)
		p.committed(p.began, r.Now)
	}
	return Done, nil
}

// Pending returns the offsets to add to the transaction, and the assignment to add them under.
func (p *Protocol) Pending() (*group.Assignment, Offsets) { return p.assignment, p.pending }

// Err returns the cause of [Abort], or nil.
func (p *Protocol) Err() error { return p.err }

// The brokers refuse the offsets of a member that is not in the present generation.
// That leaves a member which has missed a generation and is back: another may have
// had its tasks meanwhile. Every commit leaves a token of its own with its offsets,
// so the group's offsets show whether one has.

// Own adds a partition of a task that starts work, with the group's offset in it.
func (p *Protocol) Own(tp admin.TopicPartition, committed admin.CommittedOffset) {
	p.owned[tp] = committed
}

// Disown removes a partition of a task that has stopped.
func (p *Protocol) Disown(tp admin.TopicPartition) { delete(p.owned, tp) }

// Owned returns the partitions of the working tasks.
func (p *Protocol) Owned() []admin.TopicPartition { return slices.Collect(maps.Keys(p.owned)) }

// MustVerify reports whether [Protocol.Verify] needs the group's offsets.
func (p *Protocol) MustVerify(as *group.Assignment) bool {
	return as.Missed != p.verified && len(p.owned) > 0
}

// Verify returns [group.ErrLost] if another instance has committed for a working task,
// in a generation that this one missed before an assignment.
func (p *Protocol) Verify(as *group.Assignment, fetched Offsets) error {
	if p.MustVerify(as) {
		for tp, own := range p.owned {
			if fetched[tp] != own {
				return group.ErrLost
			}
		}
	}
	p.verified = as.Missed
	return nil
}

// SoleOwner is the fence of an instance that got a task when it had missed so many
// generations. After one more, another may have had that task.
func SoleOwner(missed int) Fence {
	return func(as *group.Assignment) error {
		if as.Missed != missed {
			return group.ErrLost
		}
		return nil
	}
}
