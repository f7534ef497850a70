// Package barrier is the protocol that brings a whole application to a standstill with
// nothing in flight, for a savepoint. The end of a bounded application is reached in
// the same way. It has no I/O and no clock: all that it knows of other tasks is what
// they have committed to the progress log.
//
// It needs no coordinator. Sources quiesce at once. Any other task waits until all
// those upstream have quiesced, reads its repartition topics to their ends, and is
// then aligned. When all of its stage are, it goes on to the furthest of their clocks,
// and quiesces too. A barrier lapses with its generation of the group.
package barrier

import (
	"errors"
	"slices"
	"strconv"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/kafka/admin"
	"github.com/millrace-streams/millrace/kafka/internal/group"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
	"github.com/millrace-streams/millrace/kafka/internal/progress"
)

// A Barrier is the order to stop, as the progress log has it under [Key].
type Barrier struct {
	ID         int64  `json:"id"`
	Generation int32  `json:"generation"`
	Location   string `json:"location,omitempty"`
	// Hold keeps the tasks quiesced once they have saved their snapshots.
	Hold bool `json:"hold,omitempty"`
	// Outcome is empty while the barrier lasts.
	Outcome string `json:"outcome,omitempty"`
}

// Key is the key of the last barrier in the progress log.
const Key = "cut"

// The outcomes of a barrier.
const (
	Resume = "resume"
	Stop   = "stop"
)

// The errors of a barrier that has ended before its time.
var (
	ErrRebalanced = errors.New("the group rebalanced while it was being taken; try again once the instances are steady")
	ErrReplaced   = errors.New("another savepoint was asked for meanwhile; take one at a time")
)

func last(log *progress.Log) *Barrier {
	b, _ := progress.Document[Barrier](log, Key) // Tracker.Update reports the error.
	return b
}

// Replaced reports whether another barrier has followed b, which the log must have had.
func (b Barrier) Replaced(log *progress.Log) bool { return last(log).ID != b.ID }

// Fence is that of the commit which announces b. An order to stop holds only in the
// barrier's own generation, since the tasks go on in the next.
func (b Barrier) Fence(as *group.Assignment) error {
	if b.Outcome == Stop && as.Generation != b.Generation {
		return admin.Retriable(ErrRebalanced)
	}
	return nil
}

// StoppedAt returns the id of the last barrier, if that stopped the application.
func StoppedAt(log *progress.Log) int64 {
	if b := last(log); b.Outcome == Stop {
		return b.ID
	}
	return 0
}

// Holds reports whether a barrier that is to stop the application may have had the tasks
// of an assignment, in this instance's last session. They must not go on before
// the next generation, or they could commit beyond the savepoint.
func Holds(log *progress.Log, as *group.Assignment) bool {
	b := last(log)
	return as.Stale && b.Hold && b.Generation == as.Generation && b.Outcome != Resume
}

// A Tracker is a session's knowledge of barriers and of the end.
type Tracker struct {
	Active   Barrier // zero if there is none
	Stopped  bool    // by a barrier
	Finished bool    // every task of a bounded application is done

	log       *progress.Log
	plan      *plan.Partitioned
	bounded   bool
	priorStop int64
	checked   [2]int64 // the version of the progress log and the generation
}

// NewTracker takes the barrier that had stopped the application before this run began, if any.
func NewTracker(log *progress.Log, p *plan.Partitioned, bounded bool, priorStop int64) *Tracker {
	return &Tracker{log: log, plan: p, bounded: bounded, priorStop: priorStop}
}

// Outdated reports whether [Tracker.Update] has anything new to look at.
func (t *Tracker) Outdated(as *group.Assignment) bool {
	return t.checked != [2]int64{t.log.Version(), int64(as.Generation)}
}

// MustCatchUp reports whether the log has to be read to its end before an update. An
// order to stop was committed in the barrier's generation or not at all.
func (t *Tracker) MustCatchUp(as *group.Assignment) bool {
	return t.Active.Hold && t.Active.Generation != as.Generation
}

// Update takes the assignment that the session has applied.
func (t *Tracker) Update(as *group.Assignment) error {
	t.checked = [2]int64{t.log.Version(), int64(as.Generation)}
	b, err := progress.Document[Barrier](t.log, Key)
	if t.Stopped = b.Outcome == Stop && b.ID != t.priorStop; t.Stopped {
		return nil
	}
	if t.Active = *b; b.Outcome != "" || b.Generation != as.Generation || as.Stale {
		t.Active = Barrier{}
	}
	t.Finished = t.Finished || t.bounded && t.every(t.isDone, t.plan.Stages...) && !slices.ContainsFunc(t.plan.TaskIDs, t.hasReceipts)
	return err
}

// hasReceipts reports whether a task's sinks may have committed rows yet to show.
func (t *Tracker) hasReceipts(id plan.TaskID) bool {
	return len(t.log.Get(progress.ReceiptsName(id.String()))) > 0
}

// A test is of what the task of a stage and a partition has committed.
type test func(stage *graph.Stage, partition int) bool

// every leaves out global tables, whose copies stop with the tasks that join them.
func (t *Tracker) every(passes test, stages ...*graph.Stage) bool {
	for _, stage := range stages {
		for p := range t.plan.TaskCounts[stage.ID] {
			if !stage.Global() && !passes(stage, p) {
				return false
			}
		}
	}
	return true
}

func reachedName(stage *graph.Stage, partition int) string {
	return progress.Name("cut", strconv.Itoa(stage.ID), partition)
}

// hasReached returns the test for a phase of a barrier.
func (t *Tracker) hasReached(id int64, least phase) test {
	return func(stage *graph.Stage, partition int) bool {
		reached := t.log.Get(reachedName(stage, partition))
		return len(reached) >= 2 && reached[0] == id && phase(reached[1]) >= least
	}
}

func (t *Tracker) doneName(stage *graph.Stage, partition int) string {
	return t.plan.Revised(progress.Name("done", strconv.Itoa(stage.ID), partition), stage)
}

func (t *Tracker) isDone(stage *graph.Stage, partition int) bool {
	return slices.Equal(t.log.Get(t.doneName(stage, partition)), []int64{1})
}
