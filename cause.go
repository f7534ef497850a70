package millrace

import (
	"fmt"
	"time"
)

// A Cause is one link in the chain of what holds a watermark.
type Cause struct {
	Kind  CauseKind `json:"kind"`
	Stage int       `json:"stage"`
	Task  int       `json:"task"`
	Since time.Time `json:"since,omitzero"`

	// The Kind says which of these are set.
	Operator  string         `json:"operator,omitempty"`
	Topic     string         `json:"topic,omitempty"`
	Partition string         `json:"partition,omitempty"`
	State     PartitionState `json:"state,omitempty"`
}

// A CauseKind is a reason for a watermark to be where it is.
type CauseKind string

// The kinds of [Cause].
const (
	CauseUpstream     CauseKind = "upstream"     // the slowest task beyond a shuffle
	CauseHold         CauseKind = "hold"         // an Operator keeps records that are still to come out
	CausePartition    CauseKind = "partition"    // a Partition of a Topic, in some State
	CauseUndeclared   CauseKind = "undeclared"   // a Topic has no Watermark
	CauseStuck        CauseKind = "stuck"        // a task is long over one batch; Operator lists its operators
	CauseSink         CauseKind = "sink"         // a task waits for the sink of a Topic
	CauseBackPressure CauseKind = "backPressure" // a task waits for the next to take its records
	CauseRestoring    CauseKind = "restoring"    // a task is loading its state
	CauseAbsent       CauseKind = "absent"       // a task is on another instance, or on none
)

// String says the cause in words.
func (c Cause) String() string {
	cause, _ := c.words()
	return cause
}

// Remedy says what to do if c is the root cause of a stall.
func (c Cause) Remedy() string {
	_, remedy := c.words()
	return remedy
}

func (c Cause) words() (cause, remedy string) {
	task := fmt.Sprintf("task %d of stage %d", c.Task, c.Stage)
	switch c.Kind {
	case CauseHold:
		return c.Operator + ", which keeps records that are still to come out",
			"wait for it to emit them, or have it keep them for less long"
	case CausePartition:
		return c.partitionWords()
	case CauseUndeclared:
		return fmt.Sprintf("input %q, which declares no Watermark", c.Topic), "declare one if anything is to wait for event time"
	case CauseStuck:
		return fmt.Sprintf("%s, which has been at one batch since %s", task, stamp(c.Since)),
			"look for a function that blocks or is slow in " + c.Operator
	case CauseSink:
		return fmt.Sprintf("%s, which has waited for the sink of %q since %s", task, c.Topic, stamp(c.Since)),
			"check the sink and what it writes to"
	case CauseBackPressure:
		return task + ", which waits for the next stage to take its records", "give the job more workers, or make the next stage faster"
	case CauseRestoring:
		return task + ", which is restoring its state", "wait for the restore; Standbys and shared Checkpoints shorten the next"
	case CauseAbsent:
		return task + ", which is on an instance that has not reported, or on none",
			"run millrace status, which asks every instance, and check that all are running"
	default:
		return task, "wait for it to start"
	}
}

func (c Cause) partitionWords() (cause, remedy string) {
	cause = fmt.Sprintf("input %q, partition %s, which ", c.Topic, c.Partition)
	switch c.State {
	case PartitionQuiet:
		return cause + "has had nothing to read since " + stamp(c.Since),
			"write to it, or set the topic's IdleAfter to go on without it, and FollowClock to go on when all inputs are quiet"
	case PartitionIdle:
		return cause + "is idle, and no other input is ahead",
			"write to it, or set the topic's FollowClock to go on when all inputs are quiet"
	case PartitionFollowing:
		return cause + "is idle and follows the wall clock", "write a first record for event time to go on from"
	case PartitionPaused:
		return cause + "is paused until a slower input catches up", "look for the slowest partition that is reading, or raise MaxLead"
	case PartitionEnded:
		return cause + "has ended", "wait for its last records to be processed"
	default:
		return cause + "has a backlog",
			"check that its source delivers records or says that it is caught up, and that their timestamps or markers advance"
	}
}
