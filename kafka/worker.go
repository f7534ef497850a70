package kafka

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/kafka/internal/admin"
	"github.com/millrace-streams/millrace/kafka/internal/progress"
)

// A worker is what an active replica has besides its state. The loop has it
// between batches, and lends it to one goroutine for each.
type worker struct {
	inputs          []*input
	global          *globalReader     // nil if it joins no global table
	reconciliations []*reconciliation // come before all else
	now             time.Time

	// These say when it next has work.
	woken           atomic.Bool
	more            bool
	nextTimer       int64
	progressSeen    int64 // the version of the progress log that it has read
	followsProgress bool
	served          int64 // when it last had its turn

	// These say what it has done since its last commit. It is dirty if more
	// than the wall clock has moved it.
	ran, dirty, produced bool
	awaiting             []func() // the queries of committed state

	worked, workedAtCommit uint64 // as by [task.Task.Worked]

	entry    progress.Entry
	recorded []byte // the entry at the last commit
	fields   []field
	barrier  taskBarrier
}

// A field is a name in the progress log, and how a task gives its numbers.
type field struct {
	name string
	save func(dst []int64) []int64
}

// resume gives the stage tasks the positions, watermarks and clocks of their last commit.
func (r *replica) resume(from *startPoint) (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.tasks == nil {
		return context.Cause(r.ctx)
	}
	if err := r.refresh(); err != nil {
		return err
	}
	for _, c := range r.changelogs {
		c.restored = c.next.Load()
	}
	r.reconciliations = from.reconciliations
	for _, t := range r.tasks {
		t.State.SetJournal(r.newJournal(t))
		t.resumeScalars()
		t.resumeLinks()
		if err := t.resumeInputs(from); err != nil {
			return err
		}
		t.resumeReading()
		t.resumeStopping()
		t.due = true
	}
	if r.global, err = r.readGlobals(); err != nil {
		return err
	}
	r.active, r.more, r.dirty, r.progressSeen = true, true, true, -1
	r.followsProgress = r.followsProgress || r.s.cfg.Bounded
	r.barrier.next = r.s.active
	if len(r.changelogs) > 0 && !r.saving() {
		r.useRemote(r.claim)
	}
	r.publish(true)
	return nil
}

func (r *replica) track(name string, save func(dst []int64) []int64) {
	r.fields = append(r.fields, field{name, save})
}

func (t *stageTask) resumeScalars() {
	scalars := t.State.Scalars()
	for _, scalar := range slices.Sorted(maps.Keys(scalars)) {
		name, value := t.r.s.Names.ClockName(scalar, t.r.Partition), scalars[scalar]
		if saved := t.r.s.progressLog.Get(name); len(saved) > 0 {
			*value = saved[0]
		}
		t.r.track(name, func(dst []int64) []int64 { return append(dst, *value) })
	}
}

// work runs the task, for at least one batch, until it has no more to do or the time is up.
func (r *replica) work(until time.Time) error {
	for first := true; first || r.more && r.now.Before(until) && !r.s.pace.Yields(); first = false {
		if err := r.step(first); err != nil {
			return err
		}
	}
	return nil
}

func (r *replica) step(first bool) (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.tasks == nil {
		return context.Cause(r.ctx)
	}
	defer state.Recover(&err)
	r.now, r.more, r.nextTimer = time.Now(), false, state.End
	if len(r.reconciliations) > 0 {
		return r.reconcileBatch()
	}
	if err := r.global.receive(); err != nil {
		return err
	}
	if first {
		if err := r.followBarrier(); err != nil {
			return err
		}
	}
	tasks := r.unfinished()
	for _, t := range tasks {
		if err := t.step(first); err != nil {
			return err
		}
	}
	r.more = r.more || len(tasks) < len(r.tasks)
	for _, t := range r.tasks {
		if t.phase == running {
			r.nextTimer = min(r.nextTimer, t.Alarm())
		}
	}
	r.dirty = r.dirty || r.produced
	r.publish(false)
	return nil
}

// step does one batch of a stage task, if it has any reason to.
func (t *stageTask) step(first bool) error {
	r := t.r
	if t.held && !t.Unfinished() {
		// It can stop for a barrier or the end before more is due.
		if err := t.approach(); err != nil {
			return err
		}
		t.held, t.due = t.Unfinished(), true
	}
	if t.phase == running {
		if first {
			t.readRemoteProgress()
		}
		readable := !t.held && t.load()
		if t.due || t.held || readable || t.woken.Swap(false) || t.Alarm() <= r.now.UnixMilli() {
			paused := t.Paused()
			if err := t.run(func() { t.read(readable) }); err != nil {
				return err
			}
			r.more = r.more || readable || t.held || paused && !t.Paused()
		}
	}
	return t.approach()
}

// run does work in the task, and passes what it made on to the rest of the subtopology.
func (t *stageTask) run(work func()) error {
	t.due, t.r.ran = false, true
	t.inRun, t.Began = true, t.r.now.UnixMilli()
	before := t.Worked()
	err := t.Run(t.clock(), work)
	t.inRun = false
	if t.r.worked += t.Worked() - before; err != nil {
		return err
	}
	if t.Unfinished() {
		t.held, t.r.more, t.r.dirty = true, true, true
	}
	return t.flushLocal()
}

// drain has a stage task emit all that it keeps outside its stores.
func (t *stageTask) drain() error {
	if err := t.run(t.Drain); err != nil {
		return err
	}
	t.Busy(t.Began)
	defer t.Busy(state.End)
	return t.Flush()
}

// prepare writes all that the task has changed, and makes its entry for the progress log.
func (r *replica) prepare() (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.tasks == nil {
		return context.Cause(r.ctx)
	}
	defer state.Recover(&err)
	r.now = time.Now()
	for _, t := range r.tasks {
		if t.phase != running {
			continue
		}
		paused := t.Paused()
		if err := t.drain(); err != nil {
			return err
		}
		r.more, r.nextTimer = r.more || paused && !t.Paused(), min(r.nextTimer, t.Alarm())
	}
	for _, t := range r.tasks {
		t.Busy(r.now.UnixMilli())
		t.State.Commit()
		t.Busy(state.End)
	}
	r.entry = r.entry.Reset()
	var numbers []int64
	for _, f := range r.fields {
		numbers = f.save(numbers[:0])
		r.entry = r.entry.Add(f.name, numbers...)
	}
	return nil
}

// afterCommit follows a commit, which had the offsets of the tasks that had changed.
func (r *replica) afterCommit(committed map[admin.TopicPartition]admin.CommittedOffset) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.tasks == nil {
		return context.Cause(r.ctx)
	}
	for _, in := range r.inputs {
		if m, ok := committed[in.TopicPartition]; ok && !in.global {
			in.committed = m
		}
	}
	r.ran, r.dirty, r.produced = false, false, false
	for _, answer := range r.awaiting {
		answer()
	}
	r.awaiting = nil
	r.publish(true)
	if r.barrier.id != 0 {
		r.wake() // It may be waiting to be committed.
	}
	return r.saveIfDue()
}
