package barrier

import (
	"slices"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/kafka/internal/progress"
)

// A Task is the state of one of the group's tasks in a barrier.
type Task struct {
	tracker   *Tracker
	partition int
	stages    map[*graph.Stage]*Stage

	next  Barrier
	id    int64 // of the barrier that it is in, or zero
	saved bool
}

// NewTask returns the state of a task that starts work.
func (t *Tracker) NewTask(partition int) *Task {
	return &Task{tracker: t, partition: partition, stages: map[*graph.Stage]*Stage{}, next: t.Active}
}

// Notify follows an update of the tracker, and reports whether the task has to run.
func (t *Task) Notify() bool {
	t.next = t.tracker.Active
	return t.next.ID != 0 || t.id != 0
}

// InBarrier reports whether the task has entered a barrier that has yet to end.
func (t *Task) InBarrier() bool { return t.id != 0 }

// Stopping reports whether the task's stages are on their way to a barrier, or stand at one.
func (t *Task) Stopping() bool { return t.id != 0 && (!t.saved || t.next.Hold) }

// Stopped reports whether they stand where the task's snapshot has them.
func (t *Task) Stopped() bool { return t.Stopping() && t.saved }

// Follow enters or leaves the barrier of the last notice, and reports whether it has.
func (t *Task) Follow() (changed bool) {
	if changed = t.id != t.next.ID; changed {
		t.id, t.saved = t.next.ID, false
		t.release()
	}
	return changed
}

// Snapshot reports, once for a barrier, that all tasks have quiesced. It is for a task
// with no uncommitted work, which then has to fix its state before it runs again.
func (t *Task) Snapshot() (_ Barrier, due bool) {
	if t.id == 0 || t.saved || !t.tracker.every(t.tracker.hasReached(t.id, quiesced), t.tracker.plan.Stages...) {
		return Barrier{}, false
	}
	if t.saved = true; !t.next.Hold {
		t.release()
	}
	return t.next, true
}

func (t *Task) release() {
	for _, s := range t.stages {
		if s.listed = false; !s.done {
			s.phase = running
		}
	}
}

// A phase is how far a stage has come in a barrier. The numbers are in the progress log.
type phase int64

const (
	running phase = iota
	aligned
	quiesced
)

// A Stage is the way of one stage of a task to a barrier, or to the end.
//
// A bounded application finishes from its sources down. A stage is done once it has had
// the end of each input and committed all that follows, and it stays done.
type Stage struct {
	task    *Task
	stage   *graph.Stage
	phase   phase
	done    bool
	listed  bool    // the ends of its repartition topics, since all that is upstream stopped
	reached []int64 // the barrier, the phase, and the clock vector that it had when aligned
}

// AddStage takes up what a stage had committed, and adds what it is to commit to fields.
// A source that was done runs once more, since the rest of its task has to hear of its end.
func (t *Task) AddStage(stage *graph.Stage, fields *progress.Fields) *Stage {
	s := &Stage{task: t, stage: stage}
	if t.stages[stage] = s; stage.Global() {
		return s
	}
	fields.Track(reachedName(stage, t.partition), func(dst []int64) []int64 { return append(dst, s.reached...) })
	if !t.tracker.bounded {
		return s
	}
	if s.done = t.tracker.isDone(stage, t.partition); s.done && len(stage.Inputs) == 0 {
		s.phase = quiesced
	}
	fields.Track(t.tracker.doneName(stage, t.partition), func(dst []int64) []int64 {
		if s.done {
			dst = append(dst, 1)
		}
		return dst
	})
	return s
}

// Running reports whether the stage may process records.
func (s *Stage) Running() bool { return s.phase == running }

// Done reports whether the stage has finished for good. s may be nil.
func (s *Stage) Done() bool { return s != nil && s.done }

// Status is what the caller knows of a stage.
type Status struct {
	Firing  bool // it has windows or timers left to fire, or a source's transaction to finish
	Loading bool // it is a global table that has yet to catch up
	Ended   bool // it has read each of its bounded inputs to the end
}

// An Action is what a stage has to do next.
type Action int

// The actions. After any but Wait, the caller may ask for the next.
const (
	// Wait says that the stage can go no further for now.
	Wait Action = iota
	// Commit says that its fields have changed.
	Commit
	// ListEnds is to list the ends of its repartition topics, to which nothing more is sent.
	ListEnds
	// Drain is to emit all that it holds outside its stores and call [Stage.Drained],
	// provided that it has read up to those ends.
	Drain
	// AdvanceClocks is to fire all up to [Stage.Highest], and then call [Stage.Advanced].
	AdvanceClocks
)

func (s *Stage) inBarrier() bool { return s.task.id != 0 && !s.task.saved }

// Next returns what takes the stage towards the barrier, or the end.
func (s *Stage) Next(status Status) Action {
	t, id := s.task.tracker, s.task.id
	switch {
	case s.phase == running && status.Firing:
	case !s.inBarrier():
		if t.bounded && s.phase == running && (status.Ended || len(s.stage.Inputs) == 0) {
			return s.drainAfter(t.isDone)
		}
	case s.done && (len(s.reached) == 0 || s.reached[0] != id):
		s.reached = []int64{id, int64(quiesced)}
		return Commit
	case status.Loading: // The join could not empty its shuffle.
	case s.phase == running:
		return s.drainAfter(t.hasReached(id, quiesced))
	case s.phase == aligned && t.every(t.hasReached(id, aligned), s.stage):
		return AdvanceClocks
	}
	return Wait
}

// drainAfter waits until all that is upstream has stopped.
func (s *Stage) drainAfter(stopped test) Action {
	if s.listed {
		return Drain
	}
	t := s.task.tracker
	for _, l := range t.plan.Inbound(s.stage) {
		if !t.every(stopped, l.From) || l.From.Global() && s.task.stages[l.From].phase != quiesced {
			return Wait
		}
	}
	s.listed = true
	return ListEnds
}

// Drained follows [Drain], and takes the stage's clocks.
func (s *Stage) Drained(clocks task.ClockVector) {
	if !s.inBarrier() {
		s.phase, s.done = quiesced, true
		return
	}
	if s.phase = aligned; len(s.stage.Inputs) > 0 {
		s.phase = quiesced
	}
	s.reached = append([]int64{s.task.id, int64(s.phase)}, clocks...)
}

// Highest returns the furthest that each clock had come in any task of an aligned stage.
func (s *Stage) Highest() task.ClockVector {
	t, highest := s.task.tracker, task.ClockVector(slices.Clone(s.reached[2:]))
	for partition := range t.plan.TaskCounts[s.stage.ID] {
		// A task that has finished has no clock vector, and one that has just restarted no phase.
		if reached := t.log.Get(reachedName(s.stage, partition)); len(reached) == len(s.reached) && reached[0] == s.task.id {
			highest = highest.Highest(reached[2:])
		}
	}
	return highest
}

// Advanced follows [AdvanceClocks].
func (s *Stage) Advanced() { s.phase, s.reached[1] = quiesced, int64(quiesced) }
