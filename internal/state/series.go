package state

import (
	"iter"
	"unsafe"

	"github.com/millrace-streams/millrace/internal/typeinfo"
)

// A Series is a store of sorted rows for each key, mostly used at the high end:
// a key's versions, sessions or recent records.
type Series[K, S comparable, V any] struct {
	space
	*sortedType[S, V]
	keys    table[K, *Sorted[S, V]]
	order   typeinfo.Order[K]
	partial bool // the Disk may hold keys that the table does not

	none *Sorted[S, V]   // what Read gives for a key with no rows
	idle []*Sorted[S, V] // those that may be empty
	free []*Sorted[S, V] // those of keys that are gone, for new keys to reuse
}

// maxFree is about the most keys that come in a few batches.
const maxFree = 4096

// NewSeries adds a Series to set. The kind says what its rows mean.
func NewSeries[K, S comparable, V any](set *Set, order typeinfo.Order[K], rows Schema[S, V], kind string) *Series[K, S, V] {
	s := &Series[K, S, V]{sortedType: newSortedType(rows, true), keys: newTable[K, *Sorted[S, V]](order.Compare), order: order}
	s.space = set.add(rows.Name, kind, s)
	s.none = &Sorted[S, V]{sortedType: s.sortedType}
	s.emptied = func(o *Sorted[S, V]) { s.idle = append(s.idle, o) }
	return s
}

// Open returns the rows of k, which stay valid until the next [Set.EnforceBudget].
func (s *Series[K, S, V]) Open(k K) *Sorted[S, V] { return s.rowsOf(k, true) }

// Read is like Open, but the rows must not be changed.
func (s *Series[K, S, V]) Read(k K) *Sorted[S, V] { return s.rowsOf(k, s.partial) }

// Prefetch is as for a [Map].
func (s *Series[K, S, V]) Prefetch(keys []K, scratch []Hint) { s.keys.prefetch(keys, scratch) }

func (s *Series[K, S, V]) rowsOf(k K, create bool) *Sorted[S, V] {
	if s.order.Normalize != nil {
		k = s.order.Normalize(k)
	}
	i, h := s.keys.find(k)
	if i >= 0 {
		o := s.keys.entries[i].row
		o.used = true
		s.useCounts.hits++
		return o
	}
	if !create {
		return s.none
	}
	var o *Sorted[S, V]
	if last := len(s.free) - 1; last >= 0 && !s.set.peeking {
		o, s.free[last], s.free = s.free[last], nil, s.free[:last]
		o.prefix, o.partial, o.edge, o.used = s.order.Append(o.prefix[:len(s.prefix)], k), s.partial, Bound[S]{}, false
	} else {
		o = s.newRows(k)
	}
	if s.set.peeking {
		// What it reads counts in a copy of the totals, and goes with it.
		o.sortedType = new(*s.sortedType)
		return o
	}
	s.keys.insert(k, h, o)
	s.idle = append(s.idle, o)
	return o
}

// newRows makes one allocation do for a key, its prefix and its list of chunks.
func (s *Series[K, S, V]) newRows(k K) *Sorted[S, V] {
	o := new(struct {
		Sorted[S, V]
		short [16]byte
		first [1][]entry[S, cell[V]]
	})
	o.space, o.sortedType, o.partial, o.rows.chunks = s.space, s.sortedType, s.partial, o.first[:0]
	o.prefix = s.order.Append(append(o.short[:0], s.prefix...), k)
	return &o.Sorted
}

// Keys visits the keys of a Range that have rows. The loop may change the Series.
func (s *Series[K, S, V]) Keys(r Range[K]) iter.Seq[K] {
	seek := func(b Bound[K], reverse bool) (k K, hasRows, ok bool) {
		if s.partial {
			s.flush()
			k, ok = seekKey(&s.space, &s.order, b, reverse)
			return k, true, ok
		}
		k, i, ok := s.keys.seek(b, reverse)
		return k, ok && s.keys.entries[i].row.size > 0, ok
	}
	return func(yield func(K) bool) {
		for k, hasRows := range walk(r, s.order.Compare, seek) {
			if hasRows && !yield(k) {
				return
			}
		}
	}
}

func (s *Series[K, S, V]) load(key, value []byte) {
	k, rest := decodeKey(&s.space, &s.order, key)
	s.Open(k).load(rest, value)
}

func (s *Series[K, S, V]) unload(key []byte) {
	k, rest := decodeKey(&s.space, &s.order, key)
	s.Read(k).unload(rest)
}

func (s *Series[K, S, V]) markPartial() { s.partial = true }

func (s *Series[K, S, V]) renew(quota *int) bool {
	return s.keys.dirtyBits.renew(len(s.keys.entries), quota, func(i int) (cost int) {
		o := s.keys.entries[i].row
		for e := range o.rows.all() {
			if o.mark(&e.row) {
				cost++
			}
		}
		return cost
	})
}

func (s *Series[K, S, V]) measure() (int, int64) {
	for _, o := range s.idle {
		// An empty key is worth keeping only to spare the Disk another miss.
		if o.size == 0 && !s.partial {
			k, _ := decodeKey(&s.space, &s.order, o.prefix[len(s.prefix):])
			if i, _ := s.keys.find(k); i >= 0 {
				if s.keys.remove(i); len(s.free) < maxFree {
					s.free = append(s.free, o)
				}
			}
		}
	}
	clear(s.idle)
	s.idle = s.idle[:0]

	n := len(s.keys.entries)
	if n == 0 {
		return 0, 0
	}
	o := s.keys.entries[s.heap.pick(n)].row
	if s.set.sampling() {
		o.sample()
	}
	perKey := int64(unsafe.Sizeof(*o)) + 2*int64(cap(o.prefix)) + int64(unsafe.Sizeof(o.rows.chunks))
	return s.total, s.keys.bytes() + int64(n)*perKey + s.bytes()
}

func (s *Series[K, S, V]) evict() {
	s.free = nil
	s.keys.retain(func(row **Sorted[S, V]) bool {
		o := *row
		if o.used {
			o.used = false
			return true
		}
		s.total -= o.size
		s.partial = true
		return false
	})
}
