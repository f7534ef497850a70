package worker

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/kafka/internal/commit"
)

// Due reports whether the replica has work at a time and a version of the progress log.
// If so, it has to be given its turn.
func (r *Replica) Due(now time.Time, version int64) bool {
	due := r.woken.Swap(false) || r.More || r.nextTimer <= now.UnixMilli() || r.progressSeen != version && r.FollowsProgress
	if due {
		r.progressSeen = version
	}
	return due
}

// NextTimer returns when the wall clock next gives the replica work, in Unix milliseconds.
func (r *Replica) NextTimer() int64 { return r.nextTimer }

// SetCacheBytes gives each stage its share of the record cache.
func (r *Replica) SetCacheBytes(share int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, t := range r.tasks {
		t.CacheBytes = share
	}
}

// Process runs the task, for at least one batch, until it has no more to do or the time is up.
func (r *Replica) Process(until time.Time) error {
	for first := true; first || r.More && r.Now.Before(until) && !r.env.Pace.Yields(); first = false {
		if err := r.step(first); err != nil {
			return err
		}
	}
	return nil
}

func (r *Replica) step(first bool) (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.tasks == nil {
		return context.Cause(r.Context)
	}
	defer state.Recover(&err)
	r.Now, r.More, r.nextTimer = time.Now(), false, state.End
	if len(r.reconciliations) > 0 {
		return r.reconcileBatch()
	}
	if err := r.Inputs.ReceiveGlobals(); err != nil {
		return err
	}
	if first {
		if err := r.followBarrier(); err != nil {
			return err
		}
	}
	if r.holdsForBarrier() {
		r.sources.Hold()
	}
	tasks := r.unfinished()
	for _, t := range tasks {
		if err := t.step(); err != nil {
			return err
		}
	}
	r.More = r.More || len(tasks) < len(r.tasks)
	for _, t := range r.tasks {
		if t.stop.Running() {
			r.nextTimer = min(r.nextTimer, t.Alarm())
		}
	}
	r.Dirty = r.Dirty || r.Produced
	r.publish(false)
	return nil
}

// step does one batch of a stage task, if it has any reason to.
func (t *stageTask) step() error {
	r := t.r
	if t.held && !t.Unfinished() {
		// It can stop for a barrier or the end before more is due.
		if err := t.approach(); err != nil {
			return err
		}
		t.held, t.due = t.Unfinished(), true
	}
	if t.stop.Running() {
		t.readRemoteProgress()
		var readable, changed bool
		if !t.held {
			readable, changed = t.reader.Load()
		}
		if changed || t.due || t.held || readable || t.woken.Swap(false) || t.Alarm() <= r.Now.UnixMilli() {
			paused := t.Paused()
			if err := t.run(func() { t.reader.Read(readable) }); err != nil {
				return err
			}
			r.More = r.More || readable || t.held || paused && !t.Paused()
		}
	}
	return t.approach()
}

// run does work in the task, and passes what it made on to the rest of the subtopology.
func (t *stageTask) run(work func()) error {
	t.due, t.r.Ran = false, true
	t.inRun, t.Began = true, t.r.Now.UnixMilli()
	before := t.Worked()
	err := t.Run(t.clock(), work)
	t.inRun = false
	if t.r.worked += t.Worked() - before; err != nil {
		return err
	}
	if t.Unfinished() {
		t.held, t.r.More, t.r.Dirty = true, true, true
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

// clock returns the time for the stage task's next Run.
func (t *stageTask) clock() int64 {
	if t.held {
		return t.Now
	}
	return t.r.Now.UnixMilli()
}

// unfinished returns the stage tasks from the last that has something left to fire, or all
// if none has. Those before it must send it nothing meanwhile.
func (r *Replica) unfinished() []*stageTask {
	for i, t := range slices.Backward(r.tasks) {
		if t.Unfinished() {
			return r.tasks[i:]
		}
	}
	return r.tasks
}

// reconcileBatch goes on with the first of the replica's reconciliations.
func (r *Replica) reconcileBatch() error {
	rec := r.reconciliations[0]
	store := r.tasks[slices.IndexFunc(r.tasks, func(t *stageTask) bool { return t.Queryable[rec.Rows.Store] != nil })].Queryable[rec.Rows.Store]
	source := r.task(rec.Stage.ID)
	gone, last, err := rec.Next(store, source.BatchQuota.Size())
	if err != nil {
		return err
	}
	err = source.run(func() { source.reader.DeleteRows(rec.TableInput, gone) })
	source.BatchQuota.Done(len(gone))
	if r.More, r.Dirty = true, true; err != nil || !last {
		return err
	}
	source.reader.Reconciled(rec.TableInput)
	r.reconciliations = slices.Delete(r.reconciliations, 0, 1)
	r.env.Logger.Info("a table has been compared with its compacted input", "task", r.String(), "store", rec.Rows.Store, "deleted", rec.Deleted)
	return nil
}

// Prepare writes all that the task has changed.
func (r *Replica) Prepare() (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.tasks == nil {
		return context.Cause(r.Context)
	}
	defer state.Recover(&err)
	r.Now = time.Now()
	for _, t := range r.tasks {
		if !t.stop.Running() {
			continue
		}
		paused := t.Paused()
		if err := t.drain(); err != nil {
			return err
		}
		r.More, r.nextTimer = r.More || paused && !t.Paused(), min(r.nextTimer, t.Alarm())
	}
	if err := r.prepareSinks(); err != nil {
		return err
	}
	for _, t := range r.tasks {
		t.Busy(r.Now.UnixMilli())
		t.State.Commit()
		t.Busy(state.End)
	}
	return nil
}

// Shuffled reports whether the task has written to a repartition topic since its last commit.
// The producer then has to be flushed before [Replica.Record], which needs the offsets.
func (r *Replica) Shuffled() bool { return r.shuffled }

// Record follows [Replica.Prepare]. Unless nothing has changed, it writes the task's entry
// in the progress log and adds its positions to offsets.
func (r *Replica) Record(offsets commit.Offsets, token string) (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.tasks == nil {
		return context.Cause(r.Context)
	}
	defer state.Recover(&err)
	r.recordBindings()
	if r.entry = r.Fields.Entry(r.entry); !r.Produced && bytes.Equal(r.entry, r.recorded) {
		return nil
	}
	r.recorded = bytes.Clone(r.entry)
	r.env.Producer.WriteProgress("task/"+r.String(), r.recorded)
	r.Inputs.AddOffsets(offsets, token)
	return nil
}

// Worked reports whether the task has processed anything since [Replica.ResetWorked].
func (r *Replica) Worked() bool { return r.worked != r.workedAtCommit }

// ResetWorked notes that the task's work has been committed.
func (r *Replica) ResetWorked() { r.workedAtCommit = r.worked }

// AfterCommit answers the queries that have waited for a commit, and may start a checkpoint.
func (r *Replica) AfterCommit() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.tasks == nil {
		return context.Cause(r.Context)
	}
	r.Work, r.Produced, r.shuffled = commit.Work{}, false, false
	for _, answer := range r.awaiting {
		answer()
	}
	r.awaiting = nil
	r.publish(true)
	if r.barrier.InBarrier() {
		r.Wake() // It may be waiting to be committed.
	}
	return r.state.SaveIfDue()
}

// Maintain starts a checkpoint that has come due while the task had nothing to commit.
func (r *Replica) Maintain() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.tasks == nil {
		return nil
	}
	defer r.refreshBindings()
	if r.Ran {
		return nil
	}
	return r.state.SaveIfDue()
}
