package kafka

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/millrace-streams/millrace/internal/graph"
)

// loop takes turns at fetching, processing and committing. The tasks process side
// by side, and all pause for the one transaction that they share.
func (s *session) loop() error {
	for {
		for _, step := range [...]func() error{s.mail.open, s.reassign, s.followCut} {
			if err := step(); err != nil {
				return err
			}
		}
		if s.stop.Err() != nil || s.stopped || s.finished && !s.cfg.Linger {
			return s.commit()
		}
		backlog, err := s.process()
		if err == nil && !time.Now().Before(s.commitAt()) {
			err = s.commit()
			backlog = backlog && !slices.ContainsFunc(s.working, func(r *replica) bool { return !r.more })
		}
		// Fetching before the backlog is done piles it up, but at each commit a task
		// that has none gets its turn.
		if err == nil && !backlog {
			err = s.receive(s.mail.poll(s.ctx, s.consumer, s.wakeAt()))
		}
		if s.ctx.Err() != nil {
			return context.Cause(s.ctx)
		}
		if err != nil {
			return err
		}
	}
}

// process runs the tasks until they have nothing to do, or a commit is due. It
// reports whether they have more.
func (s *session) process() (backlog bool, err error) {
	now, news := time.Now().UnixMilli(), s.ledger.version.Load()
	var due []*replica
	for _, r := range s.working {
		if r.woken.Swap(false) || r.more || r.alarm <= now || r.news != news && r.listens {
			r.news, due = news, append(due, r)
		}
	}
	// The last in line this time are the first the next, should the time run out.
	slices.Reverse(s.working)
	until := s.earliest
	err = s.each(due, func(r *replica) error { return r.work(until) })
	for _, r := range due {
		backlog = backlog || r.more
		for _, in := range r.inputs {
			s.throttle(in)
		}
	}
	return backlog, err
}

func (s *session) wakeAt() time.Time {
	at := s.commitAt()
	for _, r := range s.working {
		if r.more {
			return time.Now()
		}
		if r.alarm < at.UnixMilli() {
			at = time.UnixMilli(r.alarm)
		}
	}
	return at
}

// reassign starts and stops tasks as the latest assignment says.
func (s *session) reassign() error {
	as, _ := s.group.current()
	if as == s.applied {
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
	s.cfg.Logger.Info("tasks assigned", "generation", as.generation, "instances", len(as.Peers), "active", len(as.mine.Active), "standby", len(as.mine.Standby))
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

// inbound returns the links that lead to a stage.
func (b *blueprint) inbound(to *graph.Stage) (links []link) {
	for _, l := range b.links {
		if l.To == to {
			links = append(links, l)
		}
	}
	return links
}
