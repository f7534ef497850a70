package kafka

import (
	"maps"
	"slices"

	"github.com/millrace-streams/millrace/kafka/internal/plan"
)

// reassign starts and stops tasks as the latest assignment says.
func (s *session) reassign() error {
	as, _ := s.group.current()
	if as == s.applied || s.holds(as) {
		return nil
	}
	if as.Fingerprint != s.Fingerprint {
		s.cfg.Logger.Warn("the group's leader runs another topology, or sees other partition counts; this instance has no tasks until one that is like it leads")
	}
	// A task is let go of only once it has committed, so the next owner loses nothing.
	if slices.ContainsFunc(s.working, func(r *replica) bool { return !slices.Contains(as.Own.Active, r.Number) }) {
		if err := s.commit(); err != nil {
			return err
		}
	}
	for _, r := range s.all() {
		if !slices.Contains(as.Own.Active, r.Number) && (r.promoted() || !slices.Contains(as.Own.Standby, r.Number)) {
			s.retire(r)
		}
	}
	s.group.release(as)
	gained := false
	for _, task := range slices.Concat(as.Own.Active, as.Own.Standby) {
		r := s.replicas[task]
		if r == nil || r.ctx.Err() != nil {
			r = s.start(s.TaskIDs[task], r)
		}
		r.setWarming(slices.Contains(as.Own.Warming, task))
		if slices.Contains(as.Own.Active, task) && !r.promoted() {
			r.promote()
			gained = true
		}
	}
	if s.applied = as; gained {
		s.spawn(s.fence)
	}
	s.cfg.Logger.Info("tasks assigned", "generation", as.Generation, "instances", as.Size(), "active", len(as.Own.Active), "standby", len(as.Own.Standby))
	return nil
}

// start makes a replica, which waits for the one before it, if any, to close.
func (s *session) start(id plan.TaskID, before *replica) *replica {
	r := newReplica(s, id)
	s.shared.Lock()
	s.replicas[id.Number] = r
	s.shared.Unlock()
	s.spawn(func() error { return r.run(before) })
	return r
}

// retire ends a replica, which closes by itself.
func (s *session) retire(r *replica) {
	if i := slices.Index(s.working, r); i >= 0 {
		s.working = slices.Delete(s.working, i, i+1)
		for _, in := range r.inputs {
			if !in.global {
				s.consumer.RemoveConsumePartitions(in.AsMap())
				s.consumer.ResumeFetchPartitions(in.AsMap())
				delete(s.inputs, in.TopicPartition)
			}
		}
		s.shareCache()
	}
	r.cancel()
}

// activate sets a replica that has caught up to work.
func (s *session) activate(r *replica, from *startPoint) error {
	if r.ctx.Err() != nil {
		return nil //nolint:nilerr // It was retired meanwhile.
	}
	as, err := s.verify(s.ctx)
	if err != nil {
		return err
	}
	if as.Missed != from.missed {
		// Another instance may have had the task since its offsets were fetched.
		s.retire(r)
		s.applied = nil
		return nil
	}
	if err := r.resume(from); err != nil {
		return err
	}
	for _, in := range r.inputs {
		if !in.global {
			s.inputs[in.TopicPartition] = in
			in.fetchFrom(s.consumer)
		}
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
	for _, r := range s.working {
		r.mu.Lock()
		for _, t := range r.tasks {
			t.CacheBytes = s.builder.CacheShare(caching)
		}
		r.mu.Unlock()
	}
}

// all returns the replicas that have not been retired, in order. s may be nil.
func (s *session) all() (replicas []*replica) {
	if s == nil {
		return nil
	}
	s.shared.Lock()
	defer s.shared.Unlock()
	for _, task := range slices.Sorted(maps.Keys(s.replicas)) {
		if r := s.replicas[task]; r.ctx.Err() == nil {
			replicas = append(replicas, r)
		}
	}
	return replicas
}
