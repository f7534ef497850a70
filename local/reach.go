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
	origins []task.Origin     // every input partition; fixed once the job is open
	numbers map[[2]string]int // of the origins, by topic and partition; made on first use
	over    bool

	// By origin: what the sources have processed, and what has had its effect in
	// every task.
	read, swept []mark
	sweeping    bool

	durable int64 // the last checkpoint published
}

func (p *progress) number(at millrace.Position) (int, bool) {
	if p.numbers == nil {
		p.numbers = make(map[[2]string]int, len(p.origins))
		for i, o := range p.origins {
			p.numbers[[2]string{o.Topic, o.Partition}] = i
		}
	}
	i, ok := p.numbers[[2]string{at.Topic, at.Partition}]
	return i, ok
}

// A mark is how far an input partition has come.
type mark struct {
	offset int64
	ended  bool
}

func (m mark) covers(offset int64) bool { return m.ended || m.offset >= offset }

// reach is how far a task has heard from the inputs: a source from its own, and
// any other from all.
type reach struct {
	offsets
	unpublished []*partition // whose marks in progress.read are out of date
	sweeps      int          // the queues that the current sweep has come through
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
		for i, part := range runner.partitions {
			runner.reach.values[i] = part.saved.Reached
		}
		runner.copyReach(p.read, runner.partitions)
	}
	p.swept = slices.Clone(p.read)
	for _, runner := range r.runners {
		if len(runner.Reads) == 0 && runner.Partition > 0 {
			continue // it has heard the same as the first of its stage
		}
		for _, q := range slices.Concat(runner.out...) {
			theirs := q.to.reach.values[runner.reach.first:]
			for i, offset := range runner.reach.values {
				theirs[i] = max(theirs[i], offset)
			}
		}
	}
}

func (r *runner) noteReach() {
	for _, p := range r.moved {
		p.moved = false
		r.reach.raise(change{r.reach.first + p.index, p.saved.Reached})
	}
	r.reach.unpublished, r.moved = append(r.reach.unpublished, r.moved...), r.moved[:0]
}

// copyReach sets some of the task's own partitions in a list by origin.
func (r *runner) copyReach(to []mark, partitions []*partition) {
	for _, p := range partitions {
		to[r.reach.first+p.index] = mark{p.saved.Reached, p.saved.Done}
	}
}

func (r *runner) publishReach() {
	if len(r.reach.unpublished) > 0 {
		r.copyReach(r.shared.progress.read, r.reach.unpublished)
		r.reach.unpublished = r.reach.unpublished[:0]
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
// that the record caches and batches hold. It blocks no queue and saves nothing.
type sweep struct {
	from []mark // by origin: where it set out
	left int    // the tasks that have yet to pass it on
}

func (r *runner) pass(s *sweep) error {
	if r.reach.sweeps++; r.reach.sweeps < len(r.in) {
		return nil
	}
	r.reach.sweeps = 0
	r.copyReach(s.from, r.partitions)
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
		i, ok := p.number(at)
		if !ok {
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
