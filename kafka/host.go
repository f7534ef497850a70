package kafka

import (
	"context"
	"fmt"
	"slices"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/host"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/kafka/internal/group"
)

// An instance is an App as queries, the console and metrics see it.
type instance struct{ *App }

func unavailable(why string) error { return fmt.Errorf("%w: %s", host.ErrUnavailable, why) }

func (a instance) Plan() *graph.Plan { return a.plan.Plan }

func (a instance) Advertise(url string) {
	var s *session
	if a.update(func() { a.url, s = url, a.current }); s != nil {
		s.group.rejoin()
	}
}

func (a instance) Savepoint(ctx context.Context, location string, stop bool) error {
	return a.savepoint(ctx, location, stop)
}

func (a instance) Assignment() (host.Assignment, error) {
	assigned := host.Assignment{Application: a.cfg.Application}
	_, s := a.snapshot()
	if s == nil {
		return assigned, unavailable("it is not running")
	}
	as, _ := s.group.current()
	if as == nil || as.Fingerprint != s.Fingerprint {
		return assigned, unavailable("it has yet to join the application")
	}
	if known := s.known.Load(); known != nil && known.as == as {
		return known.Assignment, nil
	}
	ctx, cancel := context.WithTimeout(s.ctx, peersTimeout)
	defer cancel()
	peers, err := s.group.peers(ctx, as)
	if err != nil {
		return assigned, unavailable("it has yet to learn of the other instances: " + err.Error())
	}
	assigned.Tasks = s.TaskCounts
	for _, p := range peers {
		instance := host.Instance{ID: p.Name, URL: p.URL, Self: p.Name == s.staticID()}
		for _, task := range p.Active {
			instance.Active = append(instance.Active, s.StageTaskIDs(s.TaskIDs[task])...)
		}
		for _, task := range p.Standby {
			instance.Standby = append(instance.Standby, s.StageTaskIDs(s.TaskIDs[task])...)
		}
		assigned.Instances = append(assigned.Instances, instance)
	}
	s.known.Store(&cachedAssignment{assigned, as})
	return assigned, nil
}

// A cachedAssignment spares each query the making of one.
type cachedAssignment struct {
	host.Assignment
	as *group.Assignment
}

func (a instance) Query(ctx context.Context, id host.TaskID, want host.Consistency, read func(*task.Task)) (host.Stamp, error) {
	_, s := a.snapshot()
	if s == nil || id.Stage < 0 || id.Stage >= len(s.TaskCounts) || id.Partition < 0 || id.Partition >= s.TaskCounts[id.Stage] {
		return host.Stamp{}, unavailable("it is not running, or has no such task")
	}
	s.shared.Lock()
	r := s.replicas[s.FirstTask(s.Stages[id.Stage]).Number+id.Partition]
	s.shared.Unlock()
	if r == nil {
		return host.Stamp{}, unavailable("another instance has it")
	}
	if len(want.AtLeast) > 0 {
		if err := r.awaitPositions(ctx, s.Stages[id.Stage], want.AtLeast); err != nil {
			return host.Stamp{}, err
		}
		want.Stale = false
	}
	return r.query(ctx, id.Stage, want, read)
}

func (r *replica) query(ctx context.Context, stage int, want host.Consistency, read func(*task.Task)) (stamp host.Stamp, err error) {
	answer := func() {
		defer state.Recover(&err)
		if err = r.refresh(); err == nil {
			stamp = r.stamp(r.task(stage))
			read(r.task(stage).Task)
			r.task(stage).State.EnforceBudget() // What it has read from the Disk counts against the budget.
		}
	}
	r.mu.Lock()
	switch {
	case r.tasks == nil || r.ctx.Err() != nil:
		err = unavailable("it is opening or closing here")
	case !want.Stale && !r.active:
		err = unavailable("it is a standby here, or is restoring")
	case !want.Stale && !r.s.group.inGroup():
		err = unavailable("this instance may have been left out of the application")
	case r.startedEmpty && !r.active:
		err = unavailable("it has yet to catch up for the first time") // Its keys would seem absent.
	case !want.Committed || !r.ran:
		answer()
	default:
		return r.atCommit(ctx, answer, func() (host.Stamp, error) { return stamp, err })
	}
	r.mu.Unlock()
	return stamp, err
}

// atCommit unlocks the replica, and has it answer after its next commit.
func (r *replica) atCommit(ctx context.Context, answer func(), result func() (host.Stamp, error)) (host.Stamp, error) {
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
	case <-r.ctx.Done():
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	wanted = false
	return host.Stamp{}, err
}

func (r *replica) stamp(t *stageTask) host.Stamp {
	stamp := host.Stamp{Gone: r.ctx.Done(), Ended: t.done, Stale: !r.active || !r.s.group.inGroup()}
	if !r.active {
		restore := r.currentView().restore
		stamp.Lag = restore.Total - restore.Done
		return stamp
	}
	// Only the task's own view is safe to read: the loop changes the queues unlocked.
	r.updateView(func(v *view) {
		for _, in := range v.inputs {
			if !in.internal {
				stamp.Position = append(stamp.Position, positionAt(in.TopicPartition, in.position))
			}
		}
	})
	for _, in := range t.inputs {
		if in.unpacker == nil {
			continue
		}
		for id, offset := range in.unpacker.Seen {
			origin := r.s.Origins[id]
			if !slices.ContainsFunc(stamp.Position, func(p host.Position) bool { return p.Topic == origin.Topic && p.Partition == origin.Partition }) {
				stamp.Position = append(stamp.Position, host.Position{Topic: origin.Topic, Partition: origin.Partition, Offset: offset})
			}
		}
	}
	return stamp
}
