package state

import (
	"encoding/binary"
	"errors"
	"iter"
	"reflect"

	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/internal/typeinfo"
)

// A Map is a store of one timestamped value for each key.
type Map[K comparable, V any] struct {
	table table[K, Row[V]]
	space
	*mapType[K, V]
	partial bool // the Disk may hold keys that the table does not
	written bool // the backend may hold rows
	visits  int  // the loops that are going through the table
	heap    sizeEstimate
	drain   drain[K]

	// These are for the Segments that it may be one of.
	weighed weight
	used    bool // since then
}

// mapType is what all the Maps of one store share.
type mapType[K comparable, V any] struct {
	Schema[K, V]
	keySize   func(*K) int
	valueSize func(*V) int
}

func newMapType[K comparable, V any](schema Schema[K, V]) *mapType[K, V] {
	return &mapType[K, V]{schema, typeinfo.Sizer[K](), typeinfo.Sizer[V]()}
}

// A Row is the value of a key in a [Map].
type Row[V any] struct {
	Value V
	Time  int64

	// Pin belongs to the record cache. A row stays in memory while it is not 0.
	Pin int32

	Present bool
	stored  bool // the backend has a value for the key
	uses    uses
}

// uses tells a row that has been used twice, or once since an eviction spared it,
// from one that was only passing through.
type uses uint8

const usedOnce uses = 1

// add returns 1 for a hit, which the first use of what [Map.LoadKeys] has read is not.
func (u *uses) add() (hits int64) {
	hits, *u = int64(*u&usedOnce), *u<<1|usedOnce
	return hits
}

// A Ref is a Row in place. It is valid until the Map is next used for anything
// but saving it.
type Ref[V any] struct {
	*Row[V]
	index int
}

// NewMap adds a Map to set.
func NewMap[K comparable, V any](set *Set, schema Schema[K, V]) *Map[K, V] {
	return NewMapOfKind(set, schema, KeyValueKind)
}

// NewMapOfKind is NewMap for rows that mean something else than a table's.
func NewMapOfKind[K comparable, V any](set *Set, schema Schema[K, V], kind string) *Map[K, V] {
	m := &Map[K, V]{table: newTable[K, Row[V]](schema.Order.Compare), mapType: newMapType(schema)}
	if m.space = set.add(schema.Name, kind, m); kind == KeyValueKind {
		set.infos[len(set.infos)-1].Key = reflect.TypeFor[K]()
	}
	return m
}

// Get returns the row of k, which may be absent.
func (m *Map[K, V]) Get(k K) Row[V] {
	if m.partial && !m.set.peeking {
		return *m.Ref(k).Row
	}
	if m.Order.Normalize != nil {
		k = m.Order.Normalize(k)
	}
	if i, _ := m.table.find(k); i >= 0 {
		m.useCounts.hits++
		return m.table.entries[i].row
	}
	return m.fetch(k)
}

// Peek is Get without a copy, for an operator. The row may be nil or absent, must
// not be changed, and is valid until the Map is next used.
func (m *Map[K, V]) Peek(k K) *Row[V] {
	if m.partial {
		return m.Ref(k).Row
	}
	if m.Order.Normalize != nil {
		k = m.Order.Normalize(k)
	}
	i, _ := m.table.find(k)
	if i < 0 {
		return nil
	}
	m.useCounts.hits++
	return &m.table.entries[i].row
}

// A Hint is a guess at where a key's row is. A wrong one only costs time.
type Hint uint32

// Locate finds several keys at once, which is quicker than one at a time. It
// sets a hint for each, and reports whether enough may be on the Disk for [Map.LoadKeys].
func (m *Map[K, V]) Locate(keys []K, hints []Hint) (cold bool) {
	m.table.locateAll(keys, hints)
	if !m.partial {
		return false
	}
	missing := 0
	for _, hint := range hints[:len(keys)] {
		if uint(hint) >= uint(len(m.table.entries)) {
			missing++
		}
	}
	return missing >= minCold
}

const minCold = 8

// Prefetch makes the next lookups of some keys quicker, if they are in memory.
func (m *Map[K, V]) Prefetch(keys []K, scratch []Hint) { m.table.prefetch(keys, scratch) }

// LoadKeys reads the rows of keys that are about to be used from the Disk. It does so
// in their order, which opens each of an LSM's tables once.
func (m *Map[K, V]) LoadKeys(keys iter.Seq[K]) {
	first := len(m.table.entries)
	for k := range keys {
		if m.Order.Normalize != nil {
			k = m.Order.Normalize(k)
		}
		if i, h := m.table.find(k); i < 0 {
			m.table.insert(k, h, Row[V]{})
		}
	}
	for _, i := range m.table.sort(span(first, len(m.table.entries))) {
		e := &m.table.entries[i]
		e.row = m.fetch(e.key)
	}
}

// Hinted is [Map.Ref] if the hint is right. Otherwise the Ref has no Row.
func (m *Map[K, V]) Hinted(k K, hint Hint) Ref[V] {
	if uint(hint) >= uint(len(m.table.entries)) || m.table.entries[hint].key != k {
		return Ref[V]{}
	}
	row := &m.table.entries[hint].row
	m.useCounts.hits += row.uses.add()
	return Ref[V]{row, int(hint)}
}

// Edit returns the row of k, already saved, to be changed in place until the Map
// is next used. It returns nil unless the hint is right and the row is present.
func (m *Map[K, V]) Edit(k K, hint Hint) *Row[V] {
	if uint(hint) >= uint(len(m.table.entries)) {
		return nil
	}
	e := &m.table.entries[hint]
	if e.key != k || !e.row.Present {
		return nil
	}
	m.useCounts.hits += e.row.uses.add()
	if word, bit := &m.table.dirtyBits.words[hint>>6], uint64(1)<<(hint&63); *word&bit == 0 {
		*word |= bit
		m.table.dirtyBits.count++
	}
	return &e.row
}

// Ref returns the row of k, which may be absent, to be changed in place. Follow
// it with [Map.Save], [Map.Remove] or [Map.Release].
func (m *Map[K, V]) Ref(k K) Ref[V] {
	if m.Order.Normalize != nil {
		k = m.Order.Normalize(k)
	}
	i, h := m.table.find(k)
	if i < 0 {
		i = m.table.insert(k, h, m.fetch(k))
		m.table.entries[i].row.uses = usedOnce
		return Ref[V]{&m.table.entries[i].row, i}
	}
	row := &m.table.entries[i].row
	m.useCounts.hits += row.uses.add()
	return Ref[V]{row, i}
}

func (m *Map[K, V]) fetch(k K) Row[V] {
	if !m.partial {
		return Row[V]{}
	}
	var row Row[V]
	m.useCounts.misses++
	m.check(m.set.disk.Get(keyOf(&m.space, &m.Order, k), func(value []byte) { row = decodeRow(&m.space, m.Codec, value) }))
	return row
}

func decodeRow[V any](sp *space, c codec.Codec[V], value []byte) Row[V] {
	time, n := binary.Varint(value)
	if n <= 0 {
		sp.checkSaved("value", errors.New("it has no timestamp"))
	}
	return Row[V]{Value: decodeValue(sp, c, value[n:]), Time: time, Present: true, stored: true}
}

// Save makes r's Value and Time the key's row.
func (m *Map[K, V]) Save(r Ref[V]) {
	r.Present = true
	// Most rows are marked already, and this spares those the call.
	if marks := &m.table.dirtyBits; marks.words[r.index>>6]>>(r.index&63)&1 == 0 {
		marks.set(r.index)
	}
}

// Remove deletes r's row.
func (m *Map[K, V]) Remove(r Ref[V]) {
	if r.stored {
		m.delete(keyOf(&m.space, &m.Order, m.table.entries[r.index].key))
	}
	m.table.dirtyBits.clear(r.index)
	*r.Row = Row[V]{Pin: r.Pin, uses: usedOnce}
	m.Release(r)
}

// Release ends the use of a Ref without a write.
func (m *Map[K, V]) Release(r Ref[V]) {
	// An absent row is worth keeping only to spare the Disk another miss.
	if !r.Present && r.Pin == 0 && !m.partial {
		m.table.remove(r.index)
	}
}

// Put sets the row of k.
func (m *Map[K, V]) Put(k K, v V, time int64) {
	r := m.Ref(k)
	r.Value, r.Time = v, time
	m.Save(r)
}

// Delete removes the row of k, if it has one.
func (m *Map[K, V]) Delete(k K) { m.Remove(m.Ref(k)) }
