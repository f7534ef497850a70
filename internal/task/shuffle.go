package task

import (
	"math/bits"

	"github.com/millrace-streams/millrace/internal/typeinfo"
)

// BatchSize is the most records that a Batch holds.
const BatchSize = 1024

// A Transport carries Batches between tasks. A link joins two stages.
type Transport interface {
	// Acquire returns an empty Batch for a task at the far end of a link: a new
	// one, or one that the same task has received. It may block.
	Acquire(link, to int) *Batch

	// Send delivers Batches to that task in the order sent.
	Send(link, to int, p *Batch)
}

// A Batch is the records that one task sends another at once, and the watermarks
// that follow them. Each edge of the topology between the two stages is a channel.
// The order across channels is kept, so that a stream and a table read in time order
// are joined in it.
type Batch struct {
	link, from int
	channels   []channel
	runs       []run
	progress   []Progress
	size       int

	// filling is the sender of the last run, until that is counted in runs and size.
	filling interface{ endRun(to int, p *Batch) }
}

// First returns the Meta of the first record, or nil if there is none.
func (p *Batch) First() *Meta {
	if len(p.runs) == 0 {
		return nil
	}
	return p.channels[p.runs[0].channel].meta(0)
}

// Discard empties a Batch.
func (p *Batch) Discard() {
	for _, l := range p.channels {
		l.reset()
	}
	p.runs, p.size = p.runs[:0], 0
}

// A run is consecutive records of one channel.
type run struct{ channel, length int }

type channel interface {
	reset()
	meta(i int) *Meta
}

type records[K comparable, V any] struct {
	list []Record[K, V]
	next int

	// flat says that keys and values point to nothing, so used records can stay.
	// Clearing them would make the sender's core wait to get their memory back.
	flat bool
}

func (r *records[K, V]) meta(i int) *Meta { return &r.list[i].Meta }

func (r *records[K, V]) reset() {
	if !r.flat {
		clear(r.list)
	}
	r.list, r.next = r.list[:0], 0
}

// A Wire is an edge of the topology, seen without its types.
type Wire interface {
	// Send makes the edge a new channel of out.
	Send(out *Outbox, progress *Progress)

	// Coder returns what encodes its records, for a shuffle between processes.
	Coder(codecs Codecs) (Coder, error)

	// Broadcasts reports whether every task beyond a shuffle gets every record.
	Broadcasts() bool

	receive(t *Task) func(l channel, n int)
}

// An Edge joins an operator's Port to one consumer, in the same task or across
// a shuffle.
type Edge[K comparable, V any] struct {
	From *Port[K, V]

	// Hasher returns a key's hash function, for one task.
	Hasher func() func(K) uint32

	// Broadcast sends every record to every task beyond the shuffle.
	Broadcast bool

	// RefusesKeyless, if not nil, reports whether the consumer, which it names, has
	// to be kept from records with no key.
	RefusesKeyless func() (operator string, refuses bool)

	remote    Slot[*Outlet[K, V]]
	gated     Port[K, V]
	batchFunc Slot[BatchFunc[K, V]]
}

// Offer gives the consumer in t a [BatchFunc], before it subscribes. The first stands.
func (e *Edge[K, V]) Offer(t *Task, batchFunc BatchFunc[K, V]) {
	if offered := e.batchFunc.In(t); *offered == nil {
		*offered = batchFunc
	}
}

// Subscribe sets the consumer in t, which is the operator that was added last.
func (e *Edge[K, V]) Subscribe(t *Task, consume Emit[K, V]) {
	out := *e.remote.In(t)
	if out == nil {
		out = e.source(t)
	}
	o := t.ops[len(t.ops)-1]
	consume, batchFunc := Probed(t, o.Label, &o.cursor, consume, *e.batchFunc.In(t))
	if e.RefusesKeyless != nil {
		if operator, refuses := e.RefusesKeyless(); refuses {
			consume, batchFunc = refuseKeyless(t, operator, Outlet[K, V]{Emit: consume, emitBatch: batchFunc})
		}
	}
	out.Subscribe(consume, batchFunc)
}

// Send implements [Wire].
func (e *Edge[K, V]) Send(out *Outbox, progress *Progress) {
	index := len(out.progress)
	out.progress = append(out.progress, progress)
	flat := typeinfo.Sizer[K]() == nil && typeinfo.Sizer[V]() == nil
	out.newChannels = append(out.newChannels, func() channel { return &records[K, V]{flat: flat} })
	out.sent = append(out.sent, unstarted)

	n := len(out.batches)
	s := &sender[K, V]{out: out, channel: index, filling: padded[[]Record[K, V]](n)}
	from := e.source(out.task)
	if e.Broadcast || n == 1 {
		from.Subscribe(s.toAll, nil)
		return
	}
	// The remainder comes from two multiplications instead of a division.
	hash, inverse := e.Hasher(), ^uint64(0)/uint64(n)+1
	// Records with no key have no owner. Keeping to their partition keeps their order.
	own := uint32(out.task.Partition)
	from.Subscribe(func(k K, v V, m *Meta) {
		h := own
		if m.Flags&NoKey == 0 {
			h = hash(k)
		}
		to, _ := bits.Mul64(inverse*uint64(h), uint64(n))

		// This is s.next by hand. Generic code is compiled in the user's package,
		// where few calls are inlined.
		list := &s.filling[to]
		if len(*list) == cap(*list) {
			s.startRun(int(to))
		}
		*list = (*list)[:len(*list)+1]
		r := &(*list)[len(*list)-1]

		// A wide copy would stall on a Meta just written in narrow pieces.
		r.Key, r.Value, r.Time, r.Watermark, r.Offset = k, v, m.Time, m.Watermark, m.Offset
		r.Origin, r.Deleted, r.Flags, r.Headers = m.Origin, m.Deleted, m.Flags, m.Headers
	}, func(records []Record[K, V]) int {
		var hashes [PrefetchSize]uint32
		records = records[:min(len(records), PrefetchSize)]
		for i := range records {
			if hashes[i] = hash(records[i].Key); records[i].Flags&NoKey != 0 {
				hashes[i] = own
			}
		}
		s.deal(records, hashes[:len(records)], inverse)
		return len(records)
	})
}

// PrefetchSize is how many keys are looked up together: enough to overlap their
// cache misses, and few enough that what was fetched is still there.
const PrefetchSize = 128

func (e *Edge[K, V]) receive(t *Task) func(channel, int) {
	out := &Outlet[K, V]{Emit: func(K, V, *Meta) {}}
	*e.remote.In(t) = out
	return func(l channel, n int) {
		r := l.(*records[K, V])
		out.EmitAll(r.list[r.next : r.next+n])
		r.next += n
	}
}
