package task

import (
	"math/bits"
	"slices"

	"github.com/millrace-streams/millrace/internal/state"
)

// ParcelSize is the most records that a Parcel holds.
const ParcelSize = 1024

// A Transport carries Parcels between tasks. A link joins two stages.
type Transport interface {
	// Acquire returns an empty Parcel for a task at the far end of a link: a new
	// one, or one that the same task has received. It may block.
	Acquire(link, to int) *Parcel

	// Send delivers Parcels to that task in the order sent.
	Send(link, to int, p *Parcel)
}

// A Parcel is a batch of records and the watermarks that follow them. Each edge
// of the topology between the two stages is a lane. The order across lanes is
// kept, so that a stream and a table read in time order are joined in it.
type Parcel struct {
	link, from int
	lanes      []lane
	runs       []run
	watermarks []int64
	size       int
}

// A run is consecutive records of one lane.
type run struct{ lane, length int }

type lane interface{ reset() }

type records[K comparable, V any] struct {
	list []Record[K, V]
	next int
}

func (r *records[K, V]) reset() {
	clear(r.list)
	r.list, r.next = r.list[:0], 0
}

// A Wire is an edge of the topology, seen without its types.
type Wire interface {
	// Send makes the edge a new lane of out.
	Send(out *Outbox, watermark *int64)

	receive(t *Task) func(l lane, n int)
}

// An Edge joins an operator's Port to one consumer, in the same task or across
// a shuffle.
type Edge[K comparable, V any] struct {
	From *Port[K, V]

	// Hasher returns a key's hash function, for one task.
	Hasher func() func(K) uint32

	// Broadcast sends every record to every task beyond the shuffle.
	Broadcast bool

	remote Slot[*Outlet[K, V]]
}

// Subscribe sets the consumer in t.
func (e *Edge[K, V]) Subscribe(t *Task, consume Emit[K, V]) {
	out := *e.remote.In(t)
	if out == nil {
		out = e.From.In(t)
	}
	out.subscribe(consume)
}

// Send implements [Wire].
func (e *Edge[K, V]) Send(out *Outbox, watermark *int64) {
	index := len(out.watermarks)
	out.watermarks = append(out.watermarks, watermark)
	out.newLanes = append(out.newLanes, func() lane { return new(records[K, V]) })
	out.sent = append(out.sent, state.Dawn)

	from, n := e.From.In(out.task), uint64(len(out.parcels))
	if e.Broadcast || n == 1 {
		from.subscribe(func(k K, v V, m *Meta) {
			for to := range out.parcels {
				pack(out, to, index, k, v, m)
			}
		})
		return
	}
	// The remainder comes from two multiplications instead of a division.
	hash, inverse := e.Hasher(), ^uint64(0)/n+1
	from.subscribe(func(k K, v V, m *Meta) {
		to, _ := bits.Mul64(inverse*uint64(hash(k)), n)
		pack(out, int(to), index, k, v, m)
	})
}

func pack[K comparable, V any](out *Outbox, to, lane int, k K, v V, m *Meta) {
	p := out.parcels[to]
	if p == nil {
		p = out.open(to)
	}
	r := p.lanes[lane].(*records[K, V])
	r.list = slices.Grow(r.list, 1)[:len(r.list)+1]
	record := &r.list[len(r.list)-1]
	record.Key, record.Value, record.Meta = k, v, *m
	if last := len(p.runs) - 1; last >= 0 && p.runs[last].lane == lane {
		p.runs[last].length++
	} else {
		p.runs = append(p.runs, run{lane, 1})
	}
	if p.size++; p.size == ParcelSize {
		out.send(to)
	}
}

func (e *Edge[K, V]) receive(t *Task) func(lane, int) {
	out := &Outlet[K, V]{Emit: func(K, V, *Meta) {}}
	*e.remote.In(t) = out
	return func(l lane, n int) {
		r := l.(*records[K, V])
		list, emit := r.list[r.next:r.next+n], out.Emit
		for i := range list {
			record := &list[i]
			emit(record.Key, record.Value, &record.Meta)
		}
		r.next += n
	}
}

// An Outbox is a task's end of a link that it sends on.
type Outbox struct {
	task       *Task
	link       int
	parcels    []*Parcel // being filled, by destination
	newLanes   []func() lane
	watermarks []*int64 // by lane
	sent       []int64  // the watermarks that every destination has been sent
}

// Outbox adds a link to a stage of so many tasks.
func (t *Task) Outbox(link, tasks int) *Outbox {
	out := &Outbox{task: t, link: link, parcels: make([]*Parcel, tasks)}
	t.outboxes = append(t.outboxes, out)
	return out
}

func (out *Outbox) open(to int) *Parcel {
	p := out.task.Transport.Acquire(out.link, to)
	if p.lanes == nil {
		p.link, p.from = out.link, out.task.Partition
		p.watermarks = make([]int64, len(out.newLanes))
		for _, newLane := range out.newLanes {
			p.lanes = append(p.lanes, newLane())
		}
	}
	out.parcels[to] = p
	return p
}

func (out *Outbox) send(to int) {
	p := out.parcels[to]
	out.parcels[to] = nil
	for i, watermark := range out.watermarks {
		p.watermarks[i] = *watermark
	}
	out.task.Transport.Send(out.link, to, p)
}

// Flush sends the parcels that are partly filled, and tells every destination
// of the watermarks that have moved.
func (t *Task) Flush() (err error) {
	defer state.Recover(&err)
	for _, out := range t.outboxes {
		moved := false
		for i, watermark := range out.watermarks {
			moved = moved || *watermark != out.sent[i]
			out.sent[i] = *watermark
		}
		for to, p := range out.parcels {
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

// An inlet is a task's end of a link that it receives on.
type inlet struct{ lanes []*inletLane }

type inletLane struct {
	deliver   func(l lane, n int)
	senders   []int64 // the watermark of each
	watermark int64   // the lowest of them
}

// Inlet makes w the next lane of a link from a stage of so many tasks, and
// returns its watermark.
func (t *Task) Inlet(link, tasks int, w Wire) *int64 {
	if t.inlets[link] == nil {
		t.inlets[link] = new(inlet)
	}
	l := &inletLane{deliver: w.receive(t), senders: slices.Repeat([]int64{state.Dawn}, tasks), watermark: state.Dawn}
	t.inlets[link].lanes = append(t.inlets[link].lanes, l)
	return &l.watermark
}

// Receive processes a Parcel and empties it. It is work for [Task.Run].
func (t *Task) Receive(p *Parcel) {
	lanes := t.inlets[p.link].lanes
	for _, r := range p.runs {
		lanes[r.lane].deliver(p.lanes[r.lane], r.length)
	}
	for i, l := range lanes {
		if p.watermarks[i] > l.senders[p.from] {
			l.senders[p.from] = p.watermarks[i]
			l.watermark = slices.Min(l.senders)
		}
		p.lanes[i].reset()
	}
	p.runs, p.size = p.runs[:0], 0
}
