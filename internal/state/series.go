package state

import (
	"iter"
	"unsafe"

	"github.com/millrace-streams/millrace/internal/types"
)

// A Series is a store of sorted rows for each key, mostly used at the high end:
// a key's versions, sessions or recent records.
type Series[V any] struct {
	space
	*sortedType[V]
	keys    Table // of a *Sorted[V] each
	partial bool  // the Disk may hold keys that the table does not

	none *Sorted[V]   // what Read gives for a key with no rows
	idle []*Sorted[V] // those that may be empty
	free []*Sorted[V] // those of keys that are gone, for new keys to reuse
}

// maxFree is about the most keys that come in a few batches.
const maxFree = 4096

var pointerType = types.Of[types.Ptr]()

// NewSeries adds a Series to set. The kind says what its rows mean.
func NewSeries[V any](set *Set, key *types.Key, rows Rows[V], kind string) *Series[V] {
	s := &Series[V]{sortedType: &sortedType[V]{Rows: rows, tailBusy: true}, keys: newLayout(key, pointerType).newTable()}
	s.space = set.add(rows.Name, kind, s)
	s.none = &Sorted[V]{sortedType: s.sortedType}
	s.emptied = func(o *Sorted[V]) { s.idle = append(s.idle, o) }
	return s
}

// Load readies the rows of a batch's keys, as far as they are in memory.
func (s *Series[V]) Load(keys types.Column, rows types.Selection) { s.keys.prefetch(keys, rows) }

// Open returns the rows of k, which stay valid until the next [Set.EnforceBudget].
func (s *Series[V]) Open(k types.Ptr) *Sorted[V] { return s.rowsOf(k, true) }

// OpenAll is [Series.Open] for each selected key.
func (s *Series[V]) OpenAll(opened []*Sorted[V], keys types.Column, rows types.Selection) {
	for n, i := range s.keys.FindAll(keys, rows) {
		if i < 0 {
			opened[n] = s.Open(keys.At(rows[n]))
			continue
		}
		opened[n] = s.at(i)
		opened[n].used = true
		s.useCounts.hits++
	}
}

// Read is like Open, but the rows must not be changed.
func (s *Series[V]) Read(k types.Ptr) *Sorted[V] { return s.rowsOf(k, s.partial) }

func (s *Series[V]) at(i int32) *Sorted[V] { return *(**Sorted[V])(s.keys.Value(i)) }

func (s *Series[V]) rowsOf(k types.Ptr, create bool) *Sorted[V] {
	k = s.keys.normal(k)
	i, h := s.keys.Find(k)
	if i >= 0 {
		o := s.at(i)
		o.used = true
		s.useCounts.hits++
		return o
	}
	if !create {
		return s.none
	}
	var o *Sorted[V]
	if last := len(s.free) - 1; last >= 0 && !s.set.peeking {
		o, s.free[last], s.free = s.free[last], nil, s.free[:last]
	} else {
		o = s.newRows()
	}
	o.prefix, o.partial, o.edge, o.used = s.keys.key.Append(o.prefix[:len(s.prefix)], k), s.partial, Bound{}, false
	if s.set.peeking {
		// What it reads counts in a copy of the totals, and goes with it.
		o.sortedType = new(*s.sortedType)
		return o
	}
	*(**Sorted[V])(s.keys.Value(s.keys.Insert(k, h))) = o
	s.idle = append(s.idle, o)
	return o
}

// newRows makes one allocation do for a key, its prefix and its list of chunks.
func (s *Series[V]) newRows() *Sorted[V] {
	o := new(struct {
		Sorted[V]
		short [16]byte
		first [1][]entry[cell[V]]
	})
	o.storage, o.prefix, o.sortedType, o.rows.chunks = s.storage, append(o.short[:0], s.prefix...), s.sortedType, o.first[:0]
	return &o.Sorted
}

// Keys is the [KeyScan] of the keys that have rows. The loop may change the Series.
func (s *Series[V]) Keys(r Range) iter.Seq[types.Ptr] {
	seek := func(b Bound, reverse bool) (k SortKey, hasRows, ok bool) {
		if s.partial {
			s.flush()
			k, ok = s.seekKey(&s.keys.order, b, reverse)
			return k, true, ok
		}
		k, i, ok := s.keys.seek(b, reverse)
		return k, ok && s.at(i).size > 0, ok
	}
	return func(yield func(types.Ptr) bool) {
		walk(r, &s.keys.order, seek, func(k SortKey, hasRows bool) bool { return !hasRows || yield(k.Key) })
	}
}

func (s *Series[V]) load(key, value []byte) {
	k, rest := s.decodeOwnKey(s.keys.layout, key)
	s.Open(k).load(rest, value)
}

func (s *Series[V]) unload(key []byte) {
	k, rest := s.decodeOwnKey(s.keys.layout, key)
	s.Read(k).unload(rest)
}

func (s *Series[V]) markPartial() { s.partial = true }

func (s *Series[V]) renew(quota *int) bool {
	return s.keys.dirtyBits.renew(s.keys.len, quota, func(i int32) (cost int) {
		o := s.at(i)
		for e := range o.rows.all() {
			if o.mark(&e.row) {
				cost++
			}
		}
		return cost
	})
}

func (s *Series[V]) measure() (int, int64) {
	for _, o := range s.idle {
		// An empty key is worth keeping only to spare the Disk another miss.
		if o.size == 0 && !s.partial {
			k, _ := s.decodeOwnKey(s.keys.layout, o.prefix[len(s.prefix):])
			if i, _ := s.keys.Find(k); i >= 0 {
				if s.keys.remove(i); len(s.free) < maxFree {
					s.free = append(s.free, o)
				}
			}
		}
	}
	clear(s.idle)
	s.idle = s.idle[:0]

	n := s.keys.Len()
	if n == 0 {
		return 0, 0
	}
	o := s.at(int32(s.heap.pick(n)))
	if s.set.sampling() {
		o.sample()
	}
	perKey := int64(unsafe.Sizeof(*o)) + 2*int64(cap(o.prefix)) + int64(unsafe.Sizeof(o.rows.chunks))
	return s.total, s.keys.bytes() + int64(n)*perKey + s.bytes()
}

func (s *Series[V]) evict(float64) {
	s.flush()
	s.free = nil
	s.keys.retain(func(i int32) bool {
		o := s.at(i)
		if o.used {
			o.used = false
			return true
		}
		s.total -= o.size
		s.partial = true
		return false
	})
}
