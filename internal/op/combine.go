package op

import (
	"golang.org/x/sys/cpu"

	"github.com/millrace-streams/millrace/internal/task"
)

// A Partial is the accumulator of some records of one key and one slice.
type Partial[A any] struct {
	Value   A
	Records int64
}

// A Combiner folds the records of each key before they are shuffled to fixed
// windows, so that a hot key is not all one task's work. It holds nothing from
// one batch to the next, so it has no state and delays no watermark.
type Combiner[K comparable, V, A any] struct {
	Windowing
	Label string // of the windows
	Fold  Fold[K, V, A]
	Hash  func(K) uint32

	Rest     *task.Outlet[K, V] // the records that go on as they are
	Partials *task.Outlet[K, Partial[A]]
}

const (
	maxPartials   = task.BatchSize
	combinerSlots = 2 * maxPartials

	// Keys that rarely repeat are not worth it. A combiner that finds so is bypassed for
	// some batches, and until one has enough records to try again.
	bypassBatches = 32
	worthRecords  = 64
)

type combiner[K comparable, V, A any] struct {
	_ cpu.CacheLinePad
	Combiner[K, V, A]
	op     *task.Op
	cursor task.Cursor

	slice    slice // that of all the partials
	partials []task.Record[K, Partial[A]]
	slots    [combinerSlots]uint16 // by hash: a partial's index plus one
	taken    []uint16              // the slots in use

	on         bool
	bypass     int // batches
	seen, sent int // records, in this batch
	_          cpu.CacheLinePad
}

// Build makes the combiner a consumer of in, an output of from.
func (spec Combiner[K, V, A]) Build(from *task.Op, in *task.Outlet[K, V]) {
	c := &combiner[K, V, A]{Combiner: spec, op: from}
	from.AfterAdvance(func(int64) { c.endBatch() })
	add := c.add
	in.Subscribe(task.Probed(from.Task, spec.Label, &c.cursor, add, func(records []task.Record[K, V]) int {
		if !c.on {
			c.seen += len(records)
			c.Rest.EmitAll(records)
			return len(records)
		}
		for i := range records {
			r := &records[i]
			c.cursor.At = i
			add(r.Key, r.Value, &r.Meta)
		}
		return len(records)
	}))
}

func (c *combiner[K, V, A]) add(k K, v V, m *task.Meta) {
	if c.seen++; c.on && (m.Time < c.slice.from || m.Time >= c.slice.to || len(c.partials) == maxPartials) {
		c.flush()
		c.slice = c.Grid.sliceOf(m.Time)
	}
	// Only the windows know what is left for a record that has missed one, or has no key.
	if !c.on || m.Watermark >= c.slice.firstEnd || m.Flags != 0 {
		c.sent++
		c.Rest.Emit(k, v, m)
		return
	}
	// After an earlier shuffle, the low bits of every hash here may be the same.
	slot := c.Hash(k) >> 16 % combinerSlots
	for c.slots[slot] != 0 && c.partials[c.slots[slot]-1].Key != k {
		slot = (slot + 1) % combinerSlots
	}
	folded := false
	defer func() {
		if !folded {
			c.fail(task.Caught(recover()), k, v, m)
		}
	}()
	if i := c.slots[slot]; i != 0 {
		p := &c.partials[i-1]
		p.Value.Value = c.Fold.Add(k, p.Value.Value, v)
		p.Value.Records++
		p.Time = c.Stamp.choose(p.Time, m.Time)
	} else {
		c.partials = append(c.partials, task.Record[K, Partial[A]]{Key: k, Value: Partial[A]{c.Fold.First(k, v), 1}, Meta: *m})
		c.slots[slot], c.taken = uint16(len(c.partials)), append(c.taken, uint16(slot))
	}
	folded = true
}

func (c *combiner[K, V, A]) fail(cause error, k K, v V, m *task.Meta) {
	task.Report(c.op.Task, c.Label, cause, m, func() (string, string) { return task.Encode(k), task.Encode(v) })
}

func (c *combiner[K, V, A]) flush() {
	c.sent += len(c.partials)
	c.Partials.EmitAll(c.partials)
	for _, slot := range c.taken {
		c.slots[slot] = 0
	}
	clear(c.partials)
	c.partials, c.taken = c.partials[:0], c.taken[:0]
}

func (c *combiner[K, V, A]) endBatch() {
	if c.flush(); !c.on {
		c.bypass--
		c.on = c.bypass <= 0 && c.seen >= worthRecords
	} else if 4*c.sent > 3*c.seen {
		c.on, c.bypass = false, bypassBatches
	}
	c.seen, c.sent = 0, 0
}
