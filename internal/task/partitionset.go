package task

import (
	"slices"

	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/types"
)

// A PartitionSet is many partitions of one topic, each of which has a backlog or has
// ended. Each behaves as a [SourcePartition], but has one only while it is being
// read, and a batch costs time only for those that it reads.
type PartitionSet struct {
	partitionSet
	all    *SourcePartition // stands for the whole set in the task
	warned []bool
	timed  []bool // each is its own partition's Prepare's alone
}

type partitionSet struct {
	clock *partitionClock
	first int // the place of its partitions in the task's View

	// lowest is a tournament tree. Its second half is the partitions' watermarks,
	// with state.End for those that are gone, and node i is the lower of 2i and 2i+1.
	lowest []int64

	reached int64             // the highest watermark of those that have ended
	touched []*partitionClock // since the last batch
}

// NewPartitionSet adds n partitions of a topic that t reads. Each is then to be
// described by [PartitionSet.Restore].
func NewPartitionSet(t *Task, topic string, n int) *PartitionSet {
	s := &PartitionSet{all: newSourcePartition(t, topic, "", nil), warned: make([]bool, n), timed: make([]bool, n)}
	s.partitionSet = partitionSet{
		clock: &s.all.partitionClock, first: t.addPartitionViews(n),
		lowest: slices.Repeat([]int64{state.End}, 2*n), reached: state.MinTime,
	}
	s.clock.set = &s.partitionSet
	s.clock.attach()
	return s
}

// Restore says where partition i starts. saved is as for [NewSourcePartition].
func (s *PartitionSet) Restore(i int, partition string, saved []int64, ended bool) {
	t := s.clock.reader.Task
	c := partitionClock{watermark: state.MinTime, origin: FindOrigin(t.Origins, s.all.Topic, partition), view: s.first + i, ended: ended, quietSince: state.End}
	if len(saved) > 0 {
		c.watermark = saved[0]
	}
	s.timed[i] = len(saved) >= 4 && saved[1] == savedPartition && saved[2] != NoTime && !s.all.Ingress
	s.update(&c)
}

// Prepare is [SourcePartition.Prepare] for partition i.
func (s *PartitionSet) Prepare(i int, b *Batch, rows types.Selection, fail func(int32, error)) {
	s.all.prepare(b, rows, fail, &s.timed[i])
}

// Open returns the SourcePartition of partition i. saved is what Close last returned
// for it, or what Restore was given.
func (s *PartitionSet) Open(i int, partition string, saved []int64) *SourcePartition {
	t := s.clock.reader.Task
	f := newSourcePartition(t, s.all.Topic, partition, saved)
	f.view, f.warned = s.first+i, s.warned[i]
	v := &t.monitor.view.Partitions[f.view] // only the task writes it
	f.read, f.behind, f.lateness = v.Read, v.Behind, slices.Clone(v.Lateness)
	f.pushed = f.read > 0
	return f
}

// Touch comes before each use of an open SourcePartition.
func (s *PartitionSet) Touch(f *SourcePartition) {
	if f.touched {
		return
	}
	f.touched, s.touched = true, append(s.touched, &f.partitionClock)
	if f.Ingress {
		f.watermark = max(f.watermark, s.clock.watermark)
	}
}

// Close is [SourcePartition.Save] for a SourcePartition that is not used again.
func (s *PartitionSet) Close(f *SourcePartition) []int64 {
	s.update(&f.partitionClock)
	s.warned[f.view-s.first] = f.warned
	return f.Save()
}

// Detach takes an open SourcePartition out of the set, as if [NewSourcePartition] had made
// it. A partition needs that before it catches up, since the wall clock then matters.
func (s *PartitionSet) Detach(f *SourcePartition) {
	f.touched = false
	s.set(f.view-s.first, state.End)
	f.attach()
}

// Aligned reports whether the set's lowest watermark keeps records in state, so
// that its partition should be read first.
func (s *partitionSet) Aligned() bool {
	return s.clock.reader.Timely && s.clock.timing.Watermarked && !s.clock.timing.Ingress
}

// Watermark returns that of partition i as of its last Close.
func (s *partitionSet) Watermark(i int) int64 { return s.lowest[len(s.lowest)/2+i] }

// Lowest returns the lowest Watermark, or [state.End] if no partition is left.
func (s *partitionSet) Lowest() int64 { return s.lowest[1] }

func (s *partitionSet) update(c *partitionClock) {
	t, watermark := s.clock.reader.Task, c.watermark
	if c.touched = false; c.ended {
		s.reached, watermark, c.quietSince = max(s.reached, watermark), state.End, t.Now
	}
	s.set(c.view-s.first, watermark)
	t.describe(c)
}

func (s *partitionSet) set(i int, watermark int64) {
	for i += len(s.lowest) / 2; i > 0 && s.lowest[i] != watermark; i /= 2 {
		s.lowest[i], watermark = watermark, min(watermark, s.lowest[i^1])
	}
}

// sumUp brings the set's own clock in line with its partitions.
func (s *partitionSet) sumUp() {
	for _, c := range s.touched {
		if c.touched {
			s.update(c)
		}
	}
	clear(s.touched)
	s.touched = s.touched[:0]

	if s.Lowest() == state.End {
		s.clock.watermark, s.clock.ended = max(s.clock.watermark, s.reached), true
		return
	}
	i, n := 1, len(s.lowest)/2
	for i < n {
		if i *= 2; s.lowest[i] != s.Lowest() {
			i++
		}
	}
	s.clock.watermark, s.clock.view = max(s.clock.watermark, s.Lowest()), s.first+i-n
}
