package worker

import (
	"bytes"
	"context"
	"time"

	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/kafka/internal/commit"
)

// Prepare writes all that the task has changed, and makes its entry for the progress log.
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
	for _, t := range r.tasks {
		t.Busy(r.Now.UnixMilli())
		t.State.Commit()
		t.Busy(state.End)
	}
	r.entry = r.Fields.Entry(r.entry)
	return nil
}

// Record follows [Replica.Prepare]. Unless nothing has changed, it writes the task's entry
// and adds its positions to offsets.
func (r *Replica) Record(offsets commit.Offsets, token string) {
	if !r.Produced && bytes.Equal(r.entry, r.recorded) {
		return
	}
	r.recorded = bytes.Clone(r.entry)
	r.env.Producer.WriteProgress("task/"+r.String(), r.recorded)
	r.Inputs.AddOffsets(offsets, token)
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
	r.Work = commit.Work{}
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
	if r.tasks == nil || r.Ran {
		return nil
	}
	return r.state.SaveIfDue()
}
