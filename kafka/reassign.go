package kafka

import (
	"maps"
	"slices"
)

// reassign starts and stops tasks as the latest assignment says.
func (s *session) reassign() error {
	as, _ := s.group.current()
	if as == s.applied || s.holds(as) {
		return nil
	}
	if as.Shape != s.shape {
		s.cfg.Logger.Warn("the group's leader runs another topology, or sees other partition counts; this instance has no tasks until one that is like it leads")
	}
	// A task is let go of only once it has committed, so the next owner loses nothing.
	if slices.ContainsFunc(s.working, func(r *replica) bool { return !slices.Contains(as.mine.Active, r.number) }) {
		if err := s.commit(); err != nil {
			return err
		}
	}
	for _, r := range s.all() {
		if !slices.Contains(as.mine.Active, r.number) && (r.promoted() || !slices.Contains(as.mine.Standby, r.number)) {
			s.retire(r)
		}
	}
	s.group.release(as)
	gained := false
	for _, task := range slices.Concat(as.mine.Active, as.mine.Standby) {
		r := s.replicas[task]
		if r == nil || r.ctx.Err() != nil {
			r = s.start(s.slots[task], r)
		}
		r.setWarming(slices.Contains(as.mine.Warming, task))
		if slices.Contains(as.mine.Active, task) && !r.promoted() {
			r.promote()
			gained = true
		}
	}
	if s.applied = as; gained {
		s.spawn(s.fence)
	}
	s.cfg.Logger.Info("tasks assigned", "generation", as.generation, "instances", as.size(), "active", len(as.mine.Active), "standby", len(as.mine.Standby))
	return nil
}

// start makes a replica, which waits for the one before it, if any, to close.
func (s *session) start(at slot, before *replica) *replica {
	r := newReplica(s, at)
	s.shared.Lock()
	s.replicas[at.number] = r
	s.shared.Unlock()
	s.spawn(func() error { return r.live(before) })
	return r
}

// retire ends a replica, which closes by itself.
func (s *session) retire(r *replica) {
	if i := slices.Index(s.working, r); i >= 0 {
		s.working = slices.Delete(s.working, i, i+1)
		for _, in := range r.inputs {
			if !in.global {
				s.consumer.RemoveConsumePartitions(in.set())
				s.consumer.ResumeFetchPartitions(in.set())
				delete(s.inputs, in.place)
			}
		}
		s.shareCache()
	}
	r.cancel()
}

// activate sets a replica that has caught up to work.
func (s *session) activate(r *replica, from *start) error {
	if r.ctx.Err() != nil {
		return nil //nolint:nilerr // It was retired meanwhile.
	}
	as, err := s.verify(s.ctx)
	if err != nil {
		return err
	}
	if as.gaps != from.gaps {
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
			s.inputs[in.place] = in
			in.fetchFrom(s.consumer)
		}
	}
	s.working = append(s.working, r)
	s.shareCache()
	return nil
}

// shareCache divides the record cache among the tasks that use it.
func (s *session) shareCache() {
	var caching int64
	for _, r := range s.working {
		for _, stage := range r.stages {
			if stage.Cached {
				caching++
			}
		}
	}
	for _, r := range s.working {
		r.mu.Lock()
		for _, p := range r.parts {
			p.CacheBytes = int(max(s.cfg.CacheBytes/max(caching, 1), min(s.cfg.CacheBytes, 1)))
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
