package local

import (
	"context"
	"fmt"
	"slices"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/host"
	"github.com/millrace-streams/millrace/internal/task"
)

// progress is how far a run has come, for the queries that wait. The App's mutex
// guards it.
type progress struct {
	advanced chan struct{}
	origins  []task.Origin     // every input partition; fixed once the job is open
	numbers  map[[2]string]int // of the origins, by topic and partition; made on first use
	over     bool

	// By origin: what the sources have processed, and what has had its effect in
	// every task.
	read, applied []sourceOffset
	flushing      bool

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

// A sourceOffset is how far an input partition has been processed.
type sourceOffset struct {
	offset int64
	ended  bool
}

func (m sourceOffset) covers(offset int64) bool { return m.ended || m.offset >= offset }

// An inputFrontier is the input offsets whose effects have reached a task. A source
// task tracks its own partitions, and any other task all of them.
type inputFrontier struct {
	offsets
	unpublished []*partition // whose offsets in progress.read are out of date
	markers     int          // the queues that the current flush marker has come through
}

// trackProgress numbers the origins, and starts each task at the checkpoint.
func (r *run) trackProgress() {
	p := &r.progress
	for _, runner := range r.runners {
		runner.frontier.first = len(p.origins)
		p.origins = append(p.origins, runner.Reads...)
	}
	p.read, p.durable = make([]sourceOffset, len(p.origins)), r.last.ID
	for _, runner := range r.runners {
		runner.queries.lastCheckpoint = r.last.ID
		if runner.frontier.values = make([]int64, len(runner.Reads)); len(runner.Reads) == 0 {
			runner.frontier.offsets = offsets{values: make([]int64, len(p.origins))}
		}
		for i, part := range runner.partitions {
			runner.frontier.values[i] = part.saved.Reached
		}
		runner.copyOffsets(p.read, runner.partitions)
	}
	p.applied = slices.Clone(p.read)
	for _, runner := range r.runners {
		if len(runner.Reads) == 0 && runner.Partition > 0 {
			continue // its frontier is that of the first task of its stage
		}
		for _, q := range slices.Concat(runner.out...) {
			theirs := q.to.frontier.values[runner.frontier.first:]
			for i, offset := range runner.frontier.values {
				theirs[i] = max(theirs[i], offset)
			}
		}
	}
}

func (r *runner) advanceFrontier() {
	for _, p := range r.moved {
		p.moved = false
		r.frontier.raise(change{r.frontier.first + p.index, p.saved.Reached})
	}
	r.frontier.unpublished, r.moved = append(r.frontier.unpublished, r.moved...), r.moved[:0]
}

// copyOffsets writes the offsets of some of the task's partitions to a list by origin.
func (r *runner) copyOffsets(to []sourceOffset, partitions []*partition) {
	for _, p := range partitions {
		to[r.frontier.first+p.index] = sourceOffset{p.saved.Reached, p.saved.Done}
	}
}

func (r *runner) publishFrontier() {
	if len(r.frontier.unpublished) > 0 {
		r.copyOffsets(r.shared.progress.read, r.frontier.unpublished)
		r.frontier.unpublished = r.frontier.unpublished[:0]
		signal(&r.shared.progress.advanced)
	}
}

func (r *runner) position() (positions []millrace.Position) {
	for i, offset := range r.frontier.values {
		if o := r.shared.progress.origins[r.frontier.first+i]; offset > 0 {
			positions = append(positions, millrace.Position{Topic: o.Topic, Partition: o.Partition, Offset: offset})
		}
	}
	return positions
}

// A flushMarker goes through the tasks as a barrier does, and flushes the record caches
// and the partly filled batches ahead of it. It blocks no queue and saves nothing.
type flushMarker struct {
	from []sourceOffset // by origin: the offsets at which it left the sources
	left int            // the tasks that have yet to pass it on
}

func (r *runner) forwardMarker(s *flushMarker) error {
	if r.frontier.markers++; r.frontier.markers < len(r.in) {
		return nil
	}
	r.frontier.markers = 0
	r.copyOffsets(s.from, r.partitions)
	if err := r.work(r.Drain); err != nil {
		return err
	}
	if err := r.flush(); err != nil {
		return err
	}
	for _, queues := range r.out {
		for _, q := range queues {
			q.to.inbox <- message{from: q, marker: s}
		}
	}
	r.shared.update(func() {
		if s.left--; s.left == 0 {
			p := &r.shared.progress
			p.applied, p.flushing = s.from, false
			signal(&p.advanced)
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
		for !p.applied[i].covers(at.Offset) {
			if p.over {
				return fmt.Errorf("%w: the job has stopped before offset %d of topic %q", host.ErrUnavailable, at.Offset, at.Topic)
			}
			if p.read[i].covers(at.Offset) && !p.flushing {
				r.sendFlushMarker()
			}
			if err := await(ctx, &r.mu, &p.advanced); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *run) sendFlushMarker() {
	r.progress.flushing = true
	s := &flushMarker{from: make([]sourceOffset, len(r.progress.origins)), left: len(r.runners)}
	for _, runner := range r.runners {
		if len(runner.partitions) > 0 {
			runner.inbox <- message{marker: s}
		}
	}
}
