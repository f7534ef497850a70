package worker

import (
	"context"
	"fmt"

	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// Query calls read with the task of a stage, between two batches.
func (r *Replica) Query(ctx context.Context, stage int, want job.Consistency, read func(*task.Task)) (stamp job.Stamp, err error) {
	if len(want.AtLeast) > 0 {
		if err := r.awaitPositions(ctx, r.env.Plan.Stages[stage], want.AtLeast); err != nil {
			return stamp, err
		}
		want.Stale = false
	}
	answer := func() {
		defer state.Recover(&err)
		if err = r.state.Refresh(); err == nil {
			stamp = r.stamp(r.task(stage))
			read(r.task(stage).Task)
			r.task(stage).State.EnforceBudget() // What it has read from the Disk counts against the budget.
		}
	}
	r.mu.Lock()
	switch {
	case !r.state.IsOpen() || r.Retired():
		err = unavailable("it is opening or closing here")
	case !want.Stale && !r.state.Active():
		err = unavailable("it is a standby here, or is restoring")
	case !want.Stale && !r.env.Group.InGroup():
		err = unavailable("this instance may have been left out of the application")
	case r.state.Blank():
		err = unavailable("it has yet to catch up for the first time") // Its keys would seem absent.
	case !want.Committed || !r.Ran:
		answer()
	default:
		return r.atCommit(ctx, answer, func() (job.Stamp, error) { return stamp, err })
	}
	r.mu.Unlock()
	return stamp, err
}

// atCommit unlocks the replica, and has it answer after its next commit.
func (r *Replica) atCommit(ctx context.Context, answer func(), result func() (job.Stamp, error)) (job.Stamp, error) {
	answered, wanted := make(chan struct{}), true
	r.awaiting = append(r.awaiting, func() {
		if wanted {
			answer()
			close(answered)
		}
	})
	r.mu.Unlock()
	err := unavailable("it left this instance before its next commit")
	select {
	case <-answered:
		return result()
	case <-ctx.Done():
		err = ctx.Err()
	case <-r.Context.Done():
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	wanted = false
	return job.Stamp{}, err
}

func (r *Replica) stamp(t *stageTask) job.Stamp {
	stamp := job.Stamp{Gone: r.Context.Done(), Ended: t.stop.Done(), Stale: !r.state.Active() || !r.env.Group.InGroup()}
	if !r.state.Active() {
		restore := r.state.Progress()
		stamp.Lag = restore.Total - restore.Done
		return stamp
	}
	// Only the task's own view is safe to read: the loop changes the queues unlocked.
	r.updateView(func(v *view) {
		for _, in := range v.inputs {
			if !in.Internal {
				stamp.Position = append(stamp.Position, in.Position())
			}
		}
	})
	stamp.Position = t.reader.AppendSeen(stamp.Position)
	return stamp
}

func unavailable(why string) error { return fmt.Errorf("%w: %s", job.ErrUnavailable, why) }
