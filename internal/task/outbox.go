package task

import (
	"math/bits"
	"slices"
	"unsafe"

	"golang.org/x/sys/cpu"

	"github.com/millrace-streams/millrace/internal/state"
)

// An Outbox is a task's end of a link that it sends on.
type Outbox struct {
	task        *Task
	link        int
	batches     []*Batch // being filled, by destination
	newChannels []func() channel
	progress    []*Progress // by channel
	sent        []Progress  // what every destination has been sent
	synchronous bool
}

// Outbox adds a link to a stage of so many tasks.
func (t *Task) Outbox(link, tasks int) *Outbox {
	out := &Outbox{task: t, link: link, batches: make([]*Batch, tasks)}
	t.outboxes = append(t.outboxes, out)
	return out
}

// SetSynchronous says that a link's batches are processed as they are sent, so that
// each must keep to [Task.BatchQuota].
func (t *Task) SetSynchronous(link int) { t.outbox(link).synchronous = true }

// room returns the most records that a batch may have.
func (out *Outbox) room() int {
	if out.synchronous {
		return min(out.task.BatchQuota.Size(), BatchSize)
	}
	return BatchSize
}

func (out *Outbox) open(to int) *Batch {
	p := out.task.Transport.Acquire(out.link, to)
	if p.channels == nil {
		p.link, p.from = out.link, out.task.Partition
		p.progress = make([]Progress, len(out.newChannels))
		for _, newChannel := range out.newChannels {
			p.channels = append(p.channels, newChannel())
		}
	}
	out.batches[to] = p
	return p
}

func (out *Outbox) send(to int) {
	out.endRun(to)
	p := out.batches[to]
	out.batches[to] = nil
	for i, progress := range out.progress {
		p.progress[i] = *progress
	}
	out.task.Transport.Send(out.link, to, p)
}

// Flush sends the batches that are partly filled, and tells every destination
// of the watermarks that have moved.
func (t *Task) Flush() (err error) {
	defer state.Recover(&err)
	t.woke = false
	for _, out := range t.outboxes {
		moved := false
		for i, progress := range out.progress {
			moved = moved || *progress != out.sent[i]
			out.sent[i] = *progress
		}
		for to, p := range out.batches {
			if p == nil && moved {
				p = out.open(to)
			}
			if p != nil {
				out.send(to)
			}
		}
	}
	return nil
}

// FlushTo sends one destination its batch, even if that has only the watermarks.
func (t *Task) FlushTo(link, to int) (err error) {
	defer state.Recover(&err)
	out := t.outbox(link)
	if out.batches[to] == nil {
		out.open(to)
	}
	out.send(to)
	return nil
}

func (t *Task) outbox(link int) *Outbox {
	return t.outboxes[slices.IndexFunc(t.outboxes, func(out *Outbox) bool { return out.link == link })]
}

// A sender fills one channel of an Outbox's batches.
type sender[K comparable, V any] struct {
	out     *Outbox
	channel int

	// filling has, for each destination whose current run is of this channel, the
	// channel's records with as much capacity as the batch may still take.
	filling [][]Record[K, V]
}

// next returns the place of one more record for a destination.
func (s *sender[K, V]) next(to int) *Record[K, V] {
	list := &s.filling[to]
	if len(*list) == cap(*list) {
		s.startRun(to)
	}
	*list = (*list)[:len(*list)+1]
	return &(*list)[len(*list)-1]
}

func (s *sender[K, V]) toAll(k K, v V, m *Meta) {
	for to := range s.filling {
		r := s.next(to)
		r.Key, r.Value, r.Meta = k, v, *m
	}
}

// deal sends each record to the destination of its hash.
func (s *sender[K, V]) deal(records []Record[K, V], hashes []uint32, inverse uint64) {
	filling, records := s.filling, records[:len(hashes)]
	for i, hash := range hashes {
		to, _ := bits.Mul64(inverse*uint64(hash), uint64(len(filling)))
		list := &filling[to]
		if len(*list) == cap(*list) {
			s.startRun(int(to))
		}
		*list = (*list)[:len(*list)+1]
		(*list)[len(*list)-1] = records[i]
	}
}

func (s *sender[K, V]) startRun(to int) {
	out := s.out
	out.endRun(to)
	p, room := out.batches[to], out.room()
	if p != nil && p.size >= room {
		out.send(to)
		p = nil
	}
	if p == nil {
		p = out.open(to)
	}
	r := p.channels[s.channel].(*records[K, V])
	r.list = slices.Grow(r.list, 1)
	s.filling[to] = r.list[:len(r.list):min(cap(r.list), len(r.list)+room-p.size)]
	p.filling = s
}

func (s *sender[K, V]) endRun(to int, p *Batch) {
	r := p.channels[s.channel].(*records[K, V])
	added := len(s.filling[to]) - len(r.list)
	r.list, s.filling[to] = r.list[:len(r.list)+added], nil
	p.runs = append(p.runs, run{s.channel, added})
	p.size += added
}

func (out *Outbox) endRun(to int) {
	if p := out.batches[to]; p != nil && p.filling != nil {
		p.filling.endRun(to, p)
		p.filling = nil
	}
}

// padded returns a slice that shares no cache line with another allocation.
func padded[T any](n int) []T {
	var element T
	pad := int(unsafe.Sizeof(cpu.CacheLinePad{})/unsafe.Sizeof(element)) + 1
	return make([]T, n+2*pad)[pad : pad+n]
}
