package worker

import (
	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/kafka/admin"
	"github.com/millrace-streams/millrace/kafka/internal/barrier"
	"github.com/millrace-streams/millrace/kafka/internal/savepoint"
)

// NotifyBarrier follows an update of the session's tracker.
func (r *Replica) NotifyBarrier() { r.More = r.barrier.Notify() || r.More }

// followBarrier enters or leaves a barrier, and saves the task's snapshot once all have quiesced.
func (r *Replica) followBarrier() (err error) {
	released := r.barrier.Follow()
	if !r.Ran {
		if b, due := r.barrier.Snapshot(); due {
			released, err = released || !b.Hold, r.exportSnapshot(b)
		}
	}
	if released && !r.barrier.Stopping() {
		r.sources.Release()
	}
	for _, t := range r.tasks {
		t.due = t.due || released && !t.stop.Done()
	}
	return err
}

// approach takes the stage task as far as it can go towards a barrier, or the end.
func (t *stageTask) approach() (err error) {
	r := t.r
	for err == nil {
		inTransaction := r.barrier.Stopping() && !r.sources.Held()
		status := barrier.Status{Firing: t.Unfinished() || inTransaction, Loading: t.stage.Global() && !r.Inputs.Loaded(), Ended: t.reader.Ended()}
		switch t.stop.Next(status) {
		case barrier.Wait:
			return nil
		case barrier.Commit:
			r.Dirty = true
		case barrier.ListEnds:
			t.ends, err = r.env.Cluster.AwaitOffsets(r.Context, admin.LogEnd, r.env.Plan.ShuffledInputs(t.stage, r.Partition)...)
		case barrier.Drain:
			if !t.reader.Reached(t.ends) {
				return nil
			}
			// The last watermarks came with the news that their senders had stopped.
			t.readRemoteProgress()
			if err := t.run(func() { t.reader.Read(false) }); err != nil {
				return err
			}
			if err := t.drain(); err != nil || t.Unfinished() {
				return err
			}
			t.stop.Drained(t.ClockVector())
			r.Dirty = true
		case barrier.AdvanceClocks:
			highest := t.stop.Highest()
			if err := t.run(func() { t.AdvanceClocks(highest) }); err != nil {
				return err
			}
			if !t.Unfinished() {
				t.stop.Advanced()
				r.Dirty = true
			}
			return t.Flush()
		}
	}
	return err
}

// exportSnapshot fixes a quiesced task's state, and writes it in the background.
func (r *Replica) exportSnapshot(b barrier.Barrier) error {
	recorded, err := r.env.Progress.Metadata()
	if err != nil {
		return err
	}
	snapshot := &savepoint.Snapshot{Barrier: b.ID, Scalars: map[string]int64{}}
	snapshot.Inputs, snapshot.Discovering = r.sources.Export()
	for _, t := range r.tasks {
		for name, value := range t.State.Scalars() {
			snapshot.Scalars[name] = *value
		}
		snapshot.Inputs = append(snapshot.Inputs, t.reader.Export(recorded)...)
	}
	report := func() { r.env.Loop.CommitDocument(savepoint.SnapshotKey(r.TaskID), snapshot) }
	if len(r.Stores) == 0 {
		report()
		return nil
	}
	return r.state.Save(func(log *checkpoint.Log, m *checkpoint.Manifest) {
		snapshot.Export(r.Context, r.env.Env, r.TaskID, log, *m, b.Location, r.env.WorkDir)
		report()
	})
}
