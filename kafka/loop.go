package kafka

import (
	"cmp"
	"context"
	"slices"
	"time"
)

// loop takes turns at fetching, processing and committing. The tasks process side
// by side, and all pause for the one transaction that they share.
func (s *session) loop() error {
	for {
		for _, step := range [...]func() error{s.checkReshuffles, s.mail.drain, s.reassign, s.followBarrier} {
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
		// Fetching on would pile a backlog up, but at each commit a task that has none gets its turn.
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

// fetchEvery is how long the tasks run before the loop sees to the next fetch, which may
// have records for a worker that has run out.
const fetchEvery = 4 * time.Millisecond

// process runs the tasks until they have nothing to do, their turn is over, or a
// commit is due. It reports whether one has plenty more.
func (s *session) process() (backlog bool, err error) {
	now, version := time.Now().UnixMilli(), s.progressLog.Version()
	var due []*replica
	for _, r := range s.working {
		if r.woken.Swap(false) || r.more || r.nextTimer <= now || r.progressSeen != version && r.followsProgress {
			r.progressSeen, due = version, append(due, r)
		}
	}
	// Those that the time ran out for are the first now.
	slices.SortStableFunc(due, func(a, b *replica) int { return cmp.Compare(a.served, b.served) })
	until := time.Now().Add(min(fetchEvery, time.Until(s.earliest)))
	err = s.turn(due, func(r *replica) error {
		if r.more = true; s.pace.Yields() && r != due[0] {
			return nil
		}
		r.served = s.served.Add(1)
		return r.work(until)
	})
	for _, r := range due {
		for _, in := range r.inputs {
			backlog = backlog || r.more && in.queue.bytes > maxQueued/4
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
		if r.nextTimer < at.UnixMilli() {
			at = time.UnixMilli(r.nextTimer)
		}
	}
	return at
}
