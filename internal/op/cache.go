package op

import (
	"math"
	"unsafe"

	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/typeinfo"
)

// A cache is the record cache of one table. It holds back the updates of a key
// and emits only the last, with the value from before the first.
//
// The values themselves stay in the store's working set, which already defers
// writes. Each row there points at its entry here, so a hit costs no lookup.
type cache[K comparable, V any] struct {
	op   *task.Op
	out  *task.Outlet[K, Change[V]]
	take func(k K, pin int32) state.Maybe[V]

	// entries is a ring in the order of last writes. Entry 0 is its anchor.
	entries []pending[K, V]
	bytes   int
	oldest  int64 // the lowest timestamp held back

	// quota limits the entries to what can be flushed in time for a commit.
	quota task.Quota

	keySize   func(*K) int
	valueSize func(*V) int
}

type pending[K comparable, V any] struct {
	key        K
	old        state.Maybe[V]
	oldTime    int64 // set by a table whose rows can be read as last emitted
	meta       task.Meta
	prev, next int32
	valueBytes int
}

// firstEntries is what a cache may hold before it knows how long its updates take downstream.
const firstEntries = 16

// newCache returns nil if the task's cache is off. take must clear the pin of
// a key's row, and return a value that is safe to emit.
func newCache[K comparable, V any](o *task.Op, out *task.Outlet[K, Change[V]], take func(k K, pin int32) state.Maybe[V]) *cache[K, V] {
	if o.CacheBytes == 0 {
		return nil
	}
	c := &cache[K, V]{
		op: o, out: out, take: take, entries: make([]pending[K, V], 1), oldest: state.End,
		keySize: typeinfo.Sizer[K](), valueSize: typeinfo.Sizer[V](), quota: o.Pace.Quota(firstEntries, math.MaxInt32),
	}
	o.OnDrain(c.flush)
	o.AfterAdvance(func(watermark int64) {
		// An update that the watermark overtook would be late downstream.
		if watermark == state.End || o.Timely && watermark > c.oldest {
			c.flush()
		}
	})
	return c
}

// note records a write of k, whose row has the given pin and now holds v. old
// counts only for the first write since a flush. Follow it with enforce, once
// the row is no longer in use.
func (c *cache[K, V]) note(pin *int32, k K, v *V, old state.Maybe[V], m *task.Meta) {
	i, grew := *pin, 0
	if i == 0 {
		i = int32(len(c.entries))
		*pin = i
		c.op.Cache.Misses++
		c.entries = append(c.entries, pending[K, V]{key: k, old: old})
		e := &c.entries[i]
		grew = int(unsafe.Sizeof(*e) + unsafe.Sizeof(*v))
		if c.keySize != nil {
			grew += c.keySize(&e.key)
		}
		if c.valueSize != nil {
			grew += c.valueSize(&e.old.Value)
		}
	} else {
		c.op.Cache.Hits++
		e := &c.entries[i]
		c.entries[e.prev].next, c.entries[e.next].prev = e.next, e.prev
	}
	e, anchor := &c.entries[i], &c.entries[0]
	e.meta, e.prev, e.next = *m, anchor.prev, 0
	c.entries[e.prev].next, anchor.prev = i, i
	if c.valueSize != nil {
		size := c.valueSize(v)
		grew += size - e.valueBytes
		e.valueBytes = size
	}
	c.bytes += grew
	c.op.CacheUsed += grew
	c.oldest = min(c.oldest, m.Time)
}

// enforce keeps the task within its budget. As in Kafka Streams, evicting the
// least recently written entry flushes the rest of its store along with it.
func (c *cache[K, V]) enforce() {
	if c.op.CacheUsed > c.op.CacheBytes || len(c.entries)-1 > c.quota.Size() {
		c.flush()
	}
}

func (c *cache[K, V]) flush() {
	if len(c.entries) == 1 {
		return
	}
	defer c.op.Detach()()
	c.op.CacheUsed -= c.bytes
	c.op.Cache.Flushes++
	for i := c.entries[0].next; i != 0; i = c.entries[i].next {
		e := &c.entries[i]
		// Nothing downstream has seen a row that came and went between flushes.
		if v := c.take(e.key, i); v.Present || e.old.Present {
			e.meta.Watermark = c.op.Watermark
			c.out.Emit(e.key, Change[V]{New: v, Old: e.old}, &e.meta)
		}
	}
	c.quota.Flushed(len(c.entries) - 1)
	clear(c.entries)
	c.entries, c.bytes, c.oldest = c.entries[:1], 0, state.End
}
