package worker

import (
	"slices"
	"time"

	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/kafka/internal/progress"
)

// This file takes a replica's bound sources and sinks through its commits and barriers.

// prepareBindings runs on the replica's own goroutine, so a server that is away holds up no other task.
func (r *Replica) prepareBindings(missed int) error {
	err := r.sinks.Claim(r.Context, func(key string, document any) error {
		return r.env.Loop.CommitAsOwner(r.Context, missed, key, document)
	})
	if err != nil {
		return err
	}
	return r.sources.List(r.Context)
}

func (r *Replica) startBindings() {
	r.sources.Run(r.Context, r.env.Session.Fail)
	if !r.sinks.Any() {
		return
	}
	r.Fields.Track(progress.ReceiptsName(r.String()), func(dst []int64) []int64 {
		if r.sinks.HaveReceipts() {
			dst = append(dst, 1)
		}
		return dst
	})
}

// HoldSources reports whether the task may commit, because none of its sources is within
// a transaction. They then stay so until it has. Otherwise it has to be given more turns.
// hurry has it finish the transaction out of time order, if need be.
func (r *Replica) HoldSources(hurry bool) bool {
	if r.sources.Hold(); hurry {
		r.sources.Hurry()
	}
	return r.sources.Held()
}

// holdsForBarrier reports whether the sources are kept between transactions for a
// savepoint. A global table has to be loaded first.
func (r *Replica) holdsForBarrier() bool { return r.barrier.Stopping() && r.Inputs.Loaded() }

// Leave says that the task's next commit is its last here, so its sinks must keep nothing back.
func (r *Replica) Leave() {
	r.leaving, r.Dirty = true, r.Dirty || r.sinks.HaveReceipts()
}

// prepareSinks follows the drain of every stage.
func (r *Replica) prepareSinks() error {
	if !r.sinks.Any() {
		return nil
	}
	for _, t := range r.tasks {
		t.Busy(r.Now.UnixMilli())
		err := r.sinks.Prepare(&t.sinks, r.leaving || !t.stop.Running())
		if t.Busy(state.End); err != nil {
			return err
		}
	}
	return nil
}

// recordBindings adds the positions and receipts to the transaction.
func (r *Replica) recordBindings() {
	// A source must not be told of a position beyond that of the savepoint that it stops at.
	if !r.barrier.Stopped() && r.sources.Record(r.env.Producer) {
		r.Produced = true
	}
	if r.sinks.Any() && r.sinks.Record(r.env.Producer) {
		r.Produced = true
	}
	if !r.holdsForBarrier() {
		r.sources.Release()
	}
}

// Complete follows [Replica.AfterCommit]. It has the sinks show their rows, and tells
// the sources. Queries go on meanwhile.
func (r *Replica) Complete() error {
	defer r.sources.Acknowledge(r.Context)
	tasks := r.Tasks()
	if !r.sinks.Any() || len(tasks) == 0 {
		return nil
	}
	t := tasks[len(tasks)-1]
	t.Busy(time.Now().UnixMilli())
	defer t.Busy(state.End)
	defer t.Waiting(task.Wait{})
	committed, err := r.sinks.Commit(r.Context, func(topic string) { t.Waiting(task.Wait{Output: topic}) })
	if !committed || err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	// A bounded application has finished only once the next commit says that the rows are visible.
	r.Dirty = r.Dirty || slices.ContainsFunc(r.tasks, func(t *stageTask) bool { return t.stop.Done() })
	return nil
}

// Bound reports whether the task has any source or sink.
func (r *Replica) Bound() bool { return r.sources.Any() || r.sinks.Any() }

// refreshBindings has a quiet task commit now and then, for the positions that move with no
// rows and the rows that are kept back.
func (r *Replica) refreshBindings() {
	if !r.barrier.InBarrier() && (r.sources.Any() || r.sinks.HaveReceipts()) {
		r.sources.Refresh()
		r.Ran = true
	}
}
