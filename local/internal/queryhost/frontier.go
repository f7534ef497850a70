package queryhost

import (
	"context"
	"fmt"
	"slices"

	"github.com/millrace-streams/millrace/internal/job"
)

// A sourceOffset is how far an input partition has been processed.
type sourceOffset struct {
	offset int64
	ended  bool
}

func (s sourceOffset) covers(offset int64) bool { return s.ended || s.offset >= offset }

// A frontier is the input offsets whose effects have reached a task. A source
// task tracks its own partitions, and any other task all of them.
type frontier struct {
	offsets
	ended       []bool // of a source task's partitions
	unpublished []int  // those of them whose offsets in the Host are out of date

	// discovered has those of the partitions that have appeared since the start, until
	// they are published. They go with no batch.
	discovered map[[2]string]sourceOffset
}

// restoreFrontiers numbers the origins, and starts each task at the checkpoint.
func (h *Host) restoreFrontiers() {
	for _, t := range h.tasks {
		t.first = len(h.origins)
		for _, o := range t.task.Reads {
			saved := h.job.Saved(o)
			t.values, t.ended = append(t.values, saved.Reached), append(t.ended, saved.Done)
			h.origins, h.read = append(h.origins, o), append(h.read, sourceOffset{saved.Reached, saved.Done})
		}
	}
	h.applied = slices.Clone(h.read)
	// Tasks come upstream first, so the frontiers of their senders are complete.
	for _, t := range h.tasks {
		if len(t.task.Stage.Inputs) > 0 {
			continue
		}
		t.offsets = offsets{values: make([]int64, len(h.origins))}
		for _, link := range h.job.Plan().Links {
			if link.To != t.task.Stage {
				continue
			}
			senders := h.job.Stages[link.From.ID]
			if len(link.From.Inputs) == 0 {
				senders = senders[:1] // they all have the same frontier
			}
			for _, sender := range senders {
				from := h.Task(sender)
				for i, offset := range from.values {
					t.values[from.first+i] = max(t.values[from.first+i], offset)
				}
			}
		}
	}
}

// Advance notes, during a batch, how far a source task has come in one of its partitions.
func (t *Task) Advance(partition int, at job.Position, ended bool) {
	if partition >= len(t.ended) {
		if t.discovered == nil {
			t.discovered = map[[2]string]sourceOffset{}
		}
		t.discovered[[2]string{at.Topic, at.Partition}] = sourceOffset{at.Offset, ended}
		return
	}
	t.raise(Change{t.first + partition, at.Offset})
	t.ended[partition], t.unpublished = ended, append(t.unpublished, partition)
}

// maxDiscovered is how many partitions that have appeared are remembered once they end.
const maxDiscovered = 1 << 16

// Publish tells the queries that wait how far the task has advanced.
func (t *Task) Publish() {
	if len(t.unpublished)+len(t.discovered) == 0 {
		return
	}
	t.host.update(func() {
		for _, i := range t.unpublished {
			t.host.read[t.first+i] = sourceOffset{t.values[i], t.ended[i]}
		}
		for name, read := range t.discovered {
			if t.host.discovered[name] = read; read.ended && len(t.host.discovered) > maxDiscovered {
				delete(t.host.discovered, name)
			}
		}
	})
	t.unpublished = t.unpublished[:0]
	clear(t.discovered)
}

// Changes appends those of the task's frontier that a receiver has not seen, to go
// with a shuffled batch. It returns the value of seen for the next call.
func (t *Task) Changes(dst []Change, seen int) ([]Change, int) { return t.since(dst, seen) }

// Merge takes in, during a batch, the changes that came with it.
func (t *Task) Merge(changes []Change) {
	for _, c := range changes {
		t.raise(c)
	}
}

func (t *Task) position() (positions []job.Position) {
	for i, offset := range t.values {
		if o := t.host.origins[t.first+i]; offset > 0 {
			positions = append(positions, job.Position{Topic: o.Topic, Partition: o.Partition, Offset: offset})
		}
	}
	return positions
}

// A FlushMarker goes through the tasks as a barrier does, and flushes the record caches
// and the partly filled batches ahead of it. It blocks no queue and saves nothing.
type FlushMarker struct {
	from []sourceOffset // by origin: the offsets at which it left the sources
	left int            // the tasks that have yet to pass it on
}

// Pass calls forward, which flushes the task and sends a marker on, once that has
// come from every task upstream.
func (t *Task) Pass(m *FlushMarker, forward func() error) error {
	for i, ended := range t.ended {
		m.from[t.first+i] = sourceOffset{t.values[i], ended}
	}
	if err := forward(); err != nil {
		return err
	}
	h := t.host
	h.update(func() {
		if m.left--; m.left == 0 {
			h.applied, h.flushing = m.from, false
			h.flushes++
		}
	})
	return nil
}

// awaitEffect returns once all input before a position has had its effect.
func (h *Host) awaitEffect(ctx context.Context, at job.Position) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.numbers == nil {
		h.numbers = make(map[[2]string]int, len(h.origins))
		for i, o := range h.origins {
			h.numbers[[2]string{o.Topic, o.Partition}] = i
		}
	}
	name := [2]string{at.Topic, at.Partition}
	i, numbered := h.numbers[name]
	read := func() bool { return h.read[i].covers(at.Offset) }
	applied := func() bool { return h.applied[i].covers(at.Offset) }
	if !numbered {
		if _, ok := h.discovered[name]; !ok && !h.runtime.Discovers(at.Topic) {
			return fmt.Errorf("%w: the job reads no partition %q of a topic %q; take positions from an Ack or from an answer", job.ErrPosition, at.Partition, at.Topic)
		}
		// It takes a marker that sets out after the offset has been read.
		needed := int64(-1)
		read = func() bool { return needed >= 0 }
		applied = func() bool {
			if needed < 0 && h.discovered[name].covers(at.Offset) {
				if needed = h.flushes + 1; h.flushing {
					needed++
				}
			}
			return needed >= 0 && h.flushes >= needed
		}
	}
	err := h.advanced.Wait(ctx, &h.mu, func() bool {
		if !applied() && !h.stopped && !h.flushing && read() {
			h.flushing = true
			h.runtime.InjectMarker(&FlushMarker{from: make([]sourceOffset, len(h.origins)), left: len(h.tasks)})
		}
		return applied() || h.stopped
	})
	if err != nil || applied() {
		return err
	}
	return fmt.Errorf("%w: the job has stopped before offset %d of topic %q", job.ErrUnavailable, at.Offset, at.Topic)
}

// offsets are those of some consecutive origins. They keep a log of their recent
// changes, so that a shuffled batch need carry only what its queue has not had yet.
type offsets struct {
	first  int
	values []int64

	log     []int32 // indexes of values
	dropped int     // the changes before the log
}

// A Change is the new offset of an origin.
type Change struct {
	origin int
	offset int64
}

func (o *offsets) raise(c Change) {
	i := c.origin - o.first
	if c.offset <= o.values[i] {
		return
	}
	o.values[i] = c.offset
	if half := max(len(o.values)/8, 64); len(o.log) >= 2*half {
		o.log, o.dropped = o.log[:copy(o.log, o.log[half:])], o.dropped+half
	}
	o.log = append(o.log, int32(i))
}

// since appends the changes after the first so many, and returns how many there
// have been in all.
func (o *offsets) since(dst []Change, seen int) ([]Change, int) {
	total := o.dropped + len(o.log)
	if seen < o.dropped || total-seen > len(o.values) {
		for i, offset := range o.values {
			if offset > 0 {
				dst = append(dst, Change{o.first + i, offset})
			}
		}
		return dst, total
	}
	for _, i := range o.log[seen-o.dropped:] {
		dst = append(dst, Change{o.first + int(i), o.values[i]})
	}
	return dst, total
}
