package worker

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/kafka/admin"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/kafka/internal/bound"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
	"github.com/millrace-streams/millrace/kafka/internal/progress"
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
		err = job.Unavailable("it is opening or closing here")
	case !want.Stale && !r.state.Active():
		err = job.Unavailable("it is a standby here, or is restoring")
	case !want.Stale && !r.env.Group.InGroup():
		err = job.Unavailable("this instance may have been left out of the application")
	case r.state.Blank():
		err = job.Unavailable("it has yet to catch up for the first time") // Its keys would seem absent.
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
	err := job.Unavailable("it left this instance before its next commit")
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

// awaitPositions returns once input up to some positions has had its effect on a
// stage of the replica. Each commit drains its task, so that is when the sources
// have committed them, and then each stage on the way all that was sent to it.
func (r *Replica) awaitPositions(caller context.Context, to *graph.Stage, positions []job.Position) error {
	s := r.env
	ctx, cancel := context.WithCancelCause(caller)
	defer cancel(nil)
	defer context.AfterFunc(r.Context, func() { cancel(job.Unavailable("it has left this instance")) })()
	if !r.Promoted() {
		return job.Unavailable("it is a standby here")
	}
	upstream := map[*graph.Stage]bool{to: true}
	for _, stage := range slices.Backward(s.Plan.Stages) {
		for _, l := range s.Plan.Inbound(stage) {
			upstream[l.From] = upstream[l.From] || upstream[stage]
		}
	}
	goals, err := r.goals(upstream, slices.DeleteFunc(slices.Clone(positions), func(p job.Position) bool { return s.Plan.IsBound(p.Topic) }))
	if err == nil {
		err = r.awaitSources(ctx, upstream, positions)
	}
	if err != nil {
		return err
	}
	for _, stage := range s.Plan.Stages {
		var tps []admin.TopicPartition
		for _, l := range s.Plan.Inbound(stage) {
			switch {
			case l.Topic == "" || !upstream[stage]:
			case stage == to:
				tps = append(tps, admin.TopicPartition{Topic: l.Topic, Partition: int32(r.Partition)})
			default:
				tps = append(tps, admin.Partitions(l.Topic, s.Plan.TaskCounts[stage.ID])...)
			}
		}
		if len(tps) == 0 {
			continue
		}
		if err := r.awaitGoals(ctx, goals); err != nil {
			return err
		}
		ends, err := s.Cluster.AwaitOffsets(ctx, admin.LogEnd, tps...)
		if err != nil {
			return context.Cause(ctx)
		}
		for tp, end := range ends {
			goals[progress.PositionName(tp)] = end
		}
	}
	return r.awaitGoals(ctx, goals)
}

// goals returns the progress log's names for the positions that bear on some stages.
func (r *Replica) goals(stages map[*graph.Stage]bool, positions []job.Position) (map[string]int64, error) {
	s, goals := r.env, map[string]int64{}
	for _, p := range positions {
		partition, err := strconv.Atoi(p.Partition)
		if _, ok := s.Plan.Origins[task.OriginID(p.Topic, p.Partition)]; !ok || err != nil {
			return nil, fmt.Errorf("%w: topic %q, partition %q", job.ErrPosition, p.Topic, p.Partition)
		}
		for _, id := range s.Plan.TaskIDs {
			for _, stage := range id.Stages {
				if stages[stage] && slices.ContainsFunc(stage.Inputs, func(in *graph.Input) bool { return in.Topic == p.Topic }) {
					name := s.Plan.InputName(admin.TopicPartition{Topic: p.Topic, Partition: int32(partition)}, stage.Global(), id)
					goals[name] = max(goals[name], p.Offset)
				}
			}
		}
	}
	return goals, nil
}

func (r *Replica) awaitGoals(ctx context.Context, goals map[string]int64) error {
	s := r.env
	return s.Progress.Await(ctx, func() bool {
		for name, goal := range goals {
			if position := s.Progress.Position(name); position < goal {
				return false
			}
			delete(goals, name)
		}
		return true
	})
}

// awaitSources returns once some stages have committed the positions that are in bound sources.
func (r *Replica) awaitSources(ctx context.Context, stages map[*graph.Stage]bool, positions []job.Position) error {
	s := r.env
	for _, p := range positions {
		for _, id := range s.Plan.TaskIDs {
			for _, stage := range id.Stages {
				if !stages[stage] || !slices.Contains(s.Plan.SourcesOf(stage), p.Topic) {
					continue
				}
				name := plan.SourceName(stage.Input(p.Topic), id)
				if err := s.Progress.Await(ctx, func() bool { return bound.Reached(s.Progress.Log, name, p.Partition, p.Offset) }); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
