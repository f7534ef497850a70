package instance

import (
	"maps"
	"slices"

	"github.com/millrace-streams/millrace/kafka/internal/barrier"
	"github.com/millrace-streams/millrace/kafka/internal/commit"
	"github.com/millrace-streams/millrace/kafka/internal/group"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
	"github.com/millrace-streams/millrace/kafka/internal/worker"
)

// reassign starts and stops tasks as the latest assignment says.
func (s *session) reassign() error {
	as, _ := s.group.Current()
	if as == s.applied || barrier.Holds(s.Progress.Log, as) {
		return nil
	}
	if as.Fingerprint != s.Plan.Fingerprint {
		s.Logger.Warn("the group's leader runs another topology, or sees other partition counts; this instance has no tasks until one that is like it leads")
	}
	// A task is let go of only once it has committed, so the next owner loses nothing.
	if leaving := slices.DeleteFunc(slices.Clone(s.working), func(r *worker.Replica) bool { return slices.Contains(as.Own.Active, r.Number) }); len(leaving) > 0 {
		if err := s.commitLast(leaving); err != nil {
			return err
		}
	}
	for _, r := range s.all() {
		if !slices.Contains(as.Own.Active, r.Number) && (r.Promoted() || !slices.Contains(as.Own.Standby, r.Number)) {
			s.retire(r)
		}
	}
	s.group.Release(as)
	gained := false
	for _, task := range slices.Concat(as.Own.Active, as.Own.Standby) {
		r := s.replicas[task]
		if r == nil || r.Retired() {
			r = s.start(s.Plan.TaskIDs[task], r)
		}
		r.SetWarming(slices.Contains(as.Own.Warming, task))
		if slices.Contains(as.Own.Active, task) && !r.Promoted() {
			r.Promote()
			gained = true
		}
	}
	if s.applied = as; gained {
		s.routines.Go(func() error {
			s.group.FenceDeparted()
			return nil
		})
	}
	s.Logger.Info("tasks assigned", "generation", as.Generation, "instances", as.Size(), "active", len(as.Own.Active), "standby", len(as.Own.Standby))
	return nil
}

// start makes a replica, which waits for the one before it, if any, to close.
func (s *session) start(id plan.TaskID, before *worker.Replica) *worker.Replica {
	r := worker.New(s.workers, id)
	s.shared.Lock()
	s.replicas[id.Number] = r
	s.shared.Unlock()
	s.routines.Go(func() error { return r.Run(before) })
	return r
}

// retire ends a replica, which closes by itself.
func (s *session) retire(r *worker.Replica) {
	if i := slices.Index(s.working, r); i >= 0 {
		s.working = slices.Delete(s.working, i, i+1)
		s.consumer.Remove(r.Inputs)
		for _, tp := range s.Plan.Owns(r.TaskID) {
			s.commits.Disown(tp)
		}
		s.shareCache()
	}
	r.Retire()
}

// Activate implements [worker.Loop].
func (s *session) Activate(r *worker.Replica, from *worker.Start) {
	s.mail.Post(func() error { return s.activate(r, from) })
}

func (s *session) activate(r *worker.Replica, from *worker.Start) (err error) {
	if r.Retired() {
		return nil
	}
	// The tasks that are at work must have come through the same generations as this one.
	as, _ := s.group.Current()
	var fetched commit.Offsets
	if s.commits.MustVerify(as) {
		if fetched, err = s.Cluster.AwaitCommitted(s.ctx, s.commits.Owned()...); err != nil {
			return err
		}
	}
	if err := s.commits.Verify(as, fetched); err != nil {
		return err
	}
	if as.Missed != from.Missed {
		// Another instance may have had the task since its offsets were fetched.
		s.retire(r)
		s.applied = nil
		return nil
	}
	if err := r.Resume(from); err != nil {
		return err
	}
	s.consumer.Add(r.Inputs)
	for _, tp := range s.Plan.Owns(r.TaskID) {
		s.commits.Own(tp, from.Committed[tp])
	}
	s.working = append(s.working, r)
	s.shareCache()
	return nil
}

// shareCache divides the record cache among the tasks that use it.
func (s *session) shareCache() {
	caching := 0
	for _, r := range s.working {
		for _, stage := range r.Stages {
			if stage.Cached {
				caching++
			}
		}
	}
	share := s.Builder().CacheShare(caching)
	for _, r := range s.working {
		r.SetCacheBytes(share)
	}
}

// every returns the replicas in order, with those that have been retired.
func (s *session) every() (replicas []*worker.Replica) {
	s.shared.Lock()
	defer s.shared.Unlock()
	for _, task := range slices.Sorted(maps.Keys(s.replicas)) {
		replicas = append(replicas, s.replicas[task])
	}
	return replicas
}

// all returns the replicas that have not been retired, in order. s may be nil.
func (s *session) all() []*worker.Replica {
	if s == nil {
		return nil
	}
	return slices.DeleteFunc(s.every(), (*worker.Replica).Retired)
}

// describe adds how far this instance's state has come in each task, and which keep up.
func (s *session) describe(sub *group.Subscription) {
	s.instance.update(func() { sub.URL = s.instance.url })
	sub.Token, sub.Copies = s.token(), map[int]int64{}
	for _, r := range s.every() {
		if position, ready, ok := r.Position(); ok {
			if sub.Copies[r.Number] = position; ready {
				sub.Ready = append(sub.Ready, r.Number)
			}
		}
	}
	s.states.AddRetained(sub.Copies) // It comes second, since a replica that closes is retained first.
}
