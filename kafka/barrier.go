package kafka

import (
	"slices"
	"strconv"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/kafka/internal/admin"
	"github.com/millrace-streams/millrace/kafka/internal/group"
	"github.com/millrace-streams/millrace/kafka/internal/progress"
)

// A barrier brings the whole application to a standstill with nothing in flight, for
// a savepoint. The end of a bounded application is reached in the same way.
//
// It needs no coordinator. Sources quiesce at once. Any other task waits until the
// progress log shows that all those upstream have quiesced, reads its repartition
// topics to their ends, and is then aligned. When all of its stage are, it goes on to
// the furthest of their clocks, and quiesces too. A barrier lapses with its generation
// of the group.
type barrier struct {
	ID         int64  `json:"id"`
	Generation int32  `json:"generation"`
	Location   string `json:"location,omitempty"`

	// Hold keeps the tasks quiesced once they have saved their snapshots.
	Hold bool `json:"hold,omitempty"`

	// Outcome is empty while the barrier lasts.
	Outcome string `json:"outcome,omitempty"`
}

const (
	barrierKey = "cut"

	outcomeResume = "resume"
	outcomeStop   = "stop"
)

// barrierTracker is the session's knowledge of barriers and of the end.
type barrierTracker struct {
	active            barrier // zero if there is none
	stopped, finished bool
	checked           [2]int64 // the version of the progress log and the generation
}

// taskBarrier is a replica's state in a barrier.
type taskBarrier struct {
	next  barrier // set by the loop
	id    int64
	saved bool
}

// A phase is how far a stage task has come in a barrier. The numbers are in the progress log.
type phase int64

const (
	running phase = iota
	aligned
	quiesced
)

// stopping is a stage task's way to a barrier, or to the end.
type stopping struct {
	phase   phase
	done    bool
	reached []int64                        // the barrier, the phase, and the clock vector that it had when aligned
	ends    map[admin.TopicPartition]int64 // of its inputs, once all that is upstream has stopped
}

func barrierName(stage *graph.Stage, partition int) string {
	return progress.Name("cut", strconv.Itoa(stage.ID), partition)
}

// stoppedAt returns the id of the last barrier, if that stopped the application.
func (s *session) stoppedAt() int64 {
	if b, _ := progress.Document[barrier](s.progressLog, barrierKey); b.Outcome == outcomeStop {
		return b.ID
	}
	return 0
}

// holds reports whether a barrier that is to stop the application may have had the tasks
// of an assignment, in this instance's last session. They must not go on before
// the next generation, or they could commit beyond the savepoint.
func (s *session) holds(as *group.Assignment) bool {
	b, _ := progress.Document[barrier](s.progressLog, barrierKey)
	return as.Stale && b.Hold && b.Generation == as.Generation && b.Outcome != outcomeResume
}

// followBarrier tells the tasks of a barrier that has begun or ended, and notices the end.
func (s *session) followBarrier() error {
	as := s.applied
	if as == nil || s.checked == [2]int64{s.progressLog.Version(), int64(as.Generation)} {
		return nil
	}
	if s.active.Hold && s.active.Generation != as.Generation {
		// An order to stop was committed in the barrier's generation or not at all.
		if err := s.catchUpProgress(s.ctx, admin.LogEnd); err != nil {
			return err
		}
	}
	s.checked = [2]int64{s.progressLog.Version(), int64(as.Generation)}
	b, err := progress.Document[barrier](s.progressLog, barrierKey)
	if s.stopped = b.Outcome == outcomeStop && b.ID != s.priorStop; s.stopped {
		return nil
	}
	if b.Outcome != "" || b.Generation != as.Generation || as.Stale {
		*b = barrier{}
	}
	for _, r := range s.working {
		r.more, r.barrier.next = r.more || b.ID != 0 || r.barrier.id != 0, *b
	}
	s.active = *b
	if s.cfg.Bounded && !s.finished && s.everyTask(s.Stages, s.isDone) {
		s.finished = true
		s.update(func() { s.totals.Finished = true })
	}
	return err
}

// everyTask leaves out global tables, whose copies stop with the tasks that join them.
func (s *session) everyTask(stages []*graph.Stage, test func(stage *graph.Stage, partition int) bool) bool {
	for _, stage := range stages {
		for p := range s.TaskCounts[stage.ID] {
			if !stage.Global() && !test(stage, p) {
				return false
			}
		}
	}
	return true
}

// hasReached returns the test for a task that has committed a phase of a barrier.
func (s *session) hasReached(id int64, least phase) func(*graph.Stage, int) bool {
	return func(stage *graph.Stage, partition int) bool {
		reached := s.progressLog.Get(barrierName(stage, partition))
		return len(reached) >= 2 && reached[0] == id && phase(reached[1]) >= least
	}
}

func (t *stageTask) resumeStopping() {
	r := t.r
	if t.stage.Global() {
		return
	}
	r.track(barrierName(t.stage, r.Partition), func(dst []int64) []int64 { return append(dst, t.reached...) })
	if r.s.cfg.Bounded {
		t.resumeEnding()
	}
}

// followBarrier enters or leaves a barrier, and saves the task's snapshot once all have quiesced.
func (r *replica) followBarrier() error {
	b := &r.barrier
	if b.id != b.next.ID {
		b.id, b.saved = b.next.ID, false
		r.leaveBarrier()
	}
	if b.id == 0 || b.saved || r.ran || !r.s.everyTask(r.s.Stages, r.s.hasReached(b.id, quiesced)) {
		return nil
	}
	b.saved = true
	if err := r.exportSnapshot(b.next); err != nil {
		return err
	}
	if !b.next.Hold {
		r.leaveBarrier()
	}
	return nil
}

func (r *replica) leaveBarrier() {
	for _, t := range r.tasks {
		if t.ends = nil; !t.done {
			t.phase, t.due = running, true
		}
	}
}

// approach takes the stage task as far as it can go towards a barrier, or the end.
func (t *stageTask) approach() error {
	switch b := t.r.barrier; {
	case t.phase == running && t.Unfinished():
	case b.id != 0 && !b.saved:
		return t.approachBarrier(b.id)
	case t.r.s.cfg.Bounded && t.phase == running:
		return t.approachEnd()
	}
	return nil
}

func (t *stageTask) approachBarrier(id int64) error {
	r, s := t.r, t.r.s
	if t.done && (len(t.reached) == 0 || t.reached[0] != id) {
		t.reached, r.dirty = []int64{id, int64(quiesced)}, true
	}
	if t.stage.Global() && !r.global.loaded() {
		return nil // The join could not empty its shuffle.
	}
	if t.phase == running {
		if ready, err := t.inputsDrained(s.hasReached(id, quiesced)); !ready {
			return err
		}
		if err := t.drain(); err != nil || t.Unfinished() {
			return err
		}
		if t.phase = aligned; len(t.stage.Inputs) > 0 {
			t.phase = quiesced
		}
		t.reached, r.dirty = append([]int64{id, int64(t.phase)}, t.ClockVector()...), true
	}
	if t.phase != aligned || !s.everyTask([]*graph.Stage{t.stage}, s.hasReached(id, aligned)) {
		return nil
	}
	highest := task.ClockVector(slices.Clone(t.reached[2:]))
	for partition := range s.TaskCounts[t.stage.ID] {
		// A task that has finished has no clock vector, and one that has just restarted no phase.
		if reached := s.progressLog.Get(barrierName(t.stage, partition)); len(reached) == len(t.reached) && reached[0] == id {
			highest = highest.Highest(reached[2:])
		}
	}
	if err := t.run(func() { t.AdvanceClocks(highest) }); err != nil {
		return err
	}
	if !t.Unfinished() {
		t.phase, t.reached[1], r.dirty = quiesced, int64(quiesced), true
	}
	return t.Flush()
}

// inputsDrained reports whether all that is upstream has stopped, and the stage task has had
// all that it sent.
func (t *stageTask) inputsDrained(stopped func(*graph.Stage, int) bool) (bool, error) {
	r, s := t.r, t.r.s
	if t.ends == nil {
		var tps []admin.TopicPartition
		for _, l := range s.Inbound(t.stage) {
			if !s.everyTask([]*graph.Stage{l.From}, stopped) || l.From.Global() && r.task(l.From.ID).phase != quiesced {
				return false, nil
			}
			if l.Topic != "" {
				tps = append(tps, admin.TopicPartition{Topic: l.Topic, Partition: int32(r.Partition)})
			}
		}
		ends, err := s.cluster.AwaitOffsets(r.ctx, admin.LogEnd, tps...)
		if err != nil {
			return false, err
		}
		t.ends = ends
	}
	if slices.ContainsFunc(t.inputs, func(in *input) bool { return in.position() < t.ends[in.TopicPartition] }) {
		return false, nil
	}
	// The last watermarks came with the news that their senders had stopped.
	t.readRemoteProgress()
	return true, t.run(func() { t.read(false) })
}
