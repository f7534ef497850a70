package task

import (
	"slices"

	"github.com/millrace-streams/millrace/internal/state"
)

// A FeedSet is many partitions of one topic, each of which has a backlog or has
// ended. They act as a [Feed] each would, but one needs a Feed only while it is
// being read, and a batch costs time only for those that it reads.
type FeedSet[K comparable, V any] struct {
	feedSet
	all    *Feed[K, V] // stands for the whole set in the task
	warned []bool
}

type feedSet struct {
	clock *feedClock
	first int // the place of its partitions in the task's View

	// lowest is a tournament tree. Its second half is the partitions' watermarks,
	// with state.End for those that are gone, and node i is the lower of 2i and 2i+1.
	lowest []int64

	reached int64        // the highest watermark of those that have ended
	touched []*feedClock // since the last batch
}

// NewFeedSet adds n partitions of a topic that t reads. Each is then to be
// described by [FeedSet.Restore].
func NewFeedSet[K comparable, V any](t *Task, topic string, n int) *FeedSet[K, V] {
	s := &FeedSet[K, V]{all: newFeed[K, V](t, topic, "", nil), warned: make([]bool, n)}
	s.feedSet = feedSet{
		clock: &s.all.feedClock, first: t.addFeedViews(n),
		lowest: slices.Repeat([]int64{state.End}, 2*n), reached: state.Dawn,
	}
	s.clock.set = &s.feedSet
	s.clock.attach()
	return s
}

// Restore says where partition i starts. saved is as for [NewFeed].
func (s *FeedSet[K, V]) Restore(i int, partition string, saved []int64, ended bool) {
	t := s.clock.reader.Task
	c := feedClock{watermark: state.Dawn, origin: FindOrigin(t.Origins, s.all.Topic, partition), view: s.first + i, ended: ended, quietSince: state.End}
	if len(saved) > 0 {
		c.watermark = saved[0]
	}
	s.update(&c)
}

// Prepare is [Feed.Prepare] for any of the partitions.
func (s *FeedSet[K, V]) Prepare(records []Record[K, V]) (int, error) { return s.all.Prepare(records) }

// Open returns the Feed of partition i. saved is what Close last returned for it,
// or what Restore was given.
func (s *FeedSet[K, V]) Open(i int, partition string, saved []int64) *Feed[K, V] {
	t := s.clock.reader.Task
	f := newFeed[K, V](t, s.all.Topic, partition, saved)
	f.view, f.warned = s.first+i, s.warned[i]
	v := &t.monitor.view.Feeds[f.view] // only the task writes it
	f.read, f.behind, f.lateness = v.Read, v.Behind, slices.Clone(v.Lateness)
	return f
}

// Touch comes before each use of an open Feed.
func (s *FeedSet[K, V]) Touch(f *Feed[K, V]) {
	if f.touched {
		return
	}
	f.touched, s.touched = true, append(s.touched, &f.feedClock)
	if f.Ingress {
		f.watermark = max(f.watermark, s.clock.watermark)
	}
}

// Close is [Feed.Save] for a Feed that is not used again.
func (s *FeedSet[K, V]) Close(f *Feed[K, V]) []int64 {
	s.update(&f.feedClock)
	s.warned[f.view-s.first] = f.warned
	return f.Save()
}

// Detach takes an open Feed out of the set, as if [NewFeed] had made it. A
// partition needs that before it catches up, since the wall clock then matters.
func (s *FeedSet[K, V]) Detach(f *Feed[K, V]) {
	f.touched = false
	s.set(f.view-s.first, state.End)
	f.attach()
}

// Aligned reports whether the set's lowest watermark keeps records in state, so
// that its partition should be read first.
func (s *feedSet) Aligned() bool {
	return s.clock.reader.Timely && s.clock.timing.Watermarked && !s.clock.timing.Ingress
}

// Watermark returns that of partition i as of its last Close.
func (s *feedSet) Watermark(i int) int64 { return s.lowest[len(s.lowest)/2+i] }

// Lowest returns the lowest Watermark, or [state.End] if no partition is left.
func (s *feedSet) Lowest() int64 { return s.lowest[1] }

func (s *feedSet) update(c *feedClock) {
	t, watermark := s.clock.reader.Task, c.watermark
	if c.touched = false; c.ended {
		s.reached, watermark, c.quietSince = max(s.reached, watermark), state.End, t.Now
	}
	s.set(c.view-s.first, watermark)
	t.describe(c)
}

func (s *feedSet) set(i int, watermark int64) {
	for i += len(s.lowest) / 2; i > 0 && s.lowest[i] != watermark; i /= 2 {
		s.lowest[i], watermark = watermark, min(watermark, s.lowest[i^1])
	}
}

// sumUp brings the set's own clock in line with its partitions.
func (s *feedSet) sumUp() {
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
