package local

import (
	"context"
	"fmt"
	"slices"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/host"
	"github.com/millrace-streams/millrace/internal/task"
)

// progress is how far a run has come, for the visits that wait. The App's mutex
// guards it.
type progress struct {
	news    chan struct{}
	origins []task.Origin // every input partition; fixed once the job is open
	over    bool

	// By origin: what the sources have processed, and what has had its effect in
	// every task.
	read, swept []mark
	sweeping    bool

	durable int64 // the last checkpoint published
}

// A mark is how far an input partition has come.
type mark struct {
	offset int64
	ended  bool
}

func (m mark) covers(offset int64) bool { return m.ended || m.offset >= offset }

// offsets are those of some consecutive origins.
type offsets struct {
	first  int
	values []int64
}

func (o offsets) merge(other offsets) {
	mine := o.values[other.first-o.first:]
	for i, offset := range other.values {
		mine[i] = max(mine[i], offset)
	}
}

// reach is how far a task has heard from the inputs: a source from its own, and
// any other from all.
type reach struct {
	offsets
	sweeps int // the queues that the current sweep has come through
}

// trackProgress numbers the origins, and starts each task at the checkpoint.
func (r *run) trackProgress() {
	p := &r.progress
	for _, runner := range r.runners {
		runner.reach.first = len(p.origins)
		p.origins = append(p.origins, runner.Reads...)
	}
	p.read, p.durable = make([]mark, len(p.origins)), r.last.ID
	for _, runner := range r.runners {
		runner.visited.cut = r.last.ID
		if runner.reach.values = make([]int64, len(runner.Reads)); len(runner.Reads) == 0 {
			runner.reach.offsets = offsets{values: make([]int64, len(p.origins))}
		}
		runner.noteReach()
		runner.copyReach(p.read)
	}
	p.swept = slices.Clone(p.read)
	for _, runner := range r.runners {
		for _, q := range slices.Concat(runner.out...) {
			q.to.reach.merge(runner.reach.offsets)
		}
	}
}

func (r *runner) noteReach() {
	for i, p := range r.partitions {
		r.reach.values[i], _ = p.reached()
	}
}

// copyReach sets the task's own partitions in a list by origin.
func (r *runner) copyReach(to []mark) {
	for i, p := range r.partitions {
		m := &to[r.reach.first+i]
		m.offset, m.ended = p.reached()
	}
}

func (r *runner) publishReach() {
	if len(r.partitions) > 0 {
		r.copyReach(r.shared.progress.read)
		signal(&r.shared.progress.news)
	}
}

func (r *runner) position() (positions []millrace.Position) {
	for i, offset := range r.reach.values {
		if o := r.shared.progress.origins[r.reach.first+i]; offset > 0 {
			positions = append(positions, millrace.Position{Topic: o.Topic, Partition: o.Partition, Offset: offset})
		}
	}
	return positions
}

// A sweep goes through the tasks as a barrier does, and pushes ahead of it all
// that the record caches and parcels hold. It blocks no queue and saves nothing.
type sweep struct {
	from []mark // by origin: where it set out
	left int    // the tasks that have yet to pass it on
}

func (r *runner) pass(s *sweep) error {
	if r.reach.sweeps++; r.reach.sweeps < len(r.in) {
		return nil
	}
	r.reach.sweeps = 0
	r.copyReach(s.from)
	if err := r.work(r.Drain); err != nil {
		return err
	}
	if err := r.flush(); err != nil {
		return err
	}
	for _, queues := range r.out {
		for _, q := range queues {
			q.to.inbox <- message{from: q, sweep: s}
		}
	}
	r.shared.update(func() {
		if s.left--; s.left == 0 {
			p := &r.shared.progress
			p.swept, p.sweeping = s.from, false
			signal(&p.news)
		}
	})
	return nil
}

// awaitEffect returns once all input before the positions has had its effect.
func (r *run) awaitEffect(ctx context.Context, positions []millrace.Position) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	p := &r.progress
	for _, at := range positions {
		i := slices.IndexFunc(p.origins, func(o task.Origin) bool { return o.Topic == at.Topic && o.Partition == at.Partition })
		if i < 0 {
			return fmt.Errorf("%w: the job reads no partition %q of a topic %q; take positions from an Ack or from an answer", host.ErrPosition, at.Partition, at.Topic)
		}
		for !p.swept[i].covers(at.Offset) {
			if p.over {
				return fmt.Errorf("%w: the job has stopped before offset %d of topic %q", host.ErrUnavailable, at.Offset, at.Topic)
			}
			if p.read[i].covers(at.Offset) && !p.sweeping {
				r.startSweep()
			}
			if err := await(ctx, &r.mu, &p.news); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *run) startSweep() {
	r.progress.sweeping = true
	s := &sweep{from: make([]mark, len(r.progress.origins)), left: len(r.runners)}
	for _, runner := range r.runners {
		if len(runner.partitions) > 0 {
			runner.inbox <- message{sweep: s}
		}
	}
}
