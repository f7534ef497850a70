package state

import (
	"encoding/binary"
	"errors"
	"iter"
	"reflect"

	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/internal/shape"
)

// A Map is a store of one timestamped value for each key.
type Map[K comparable, V any] struct {
	table table[K, Row[V]]
	space
	*mapType[K, V]
	partial bool // the Disk may hold keys that the table does not
	written bool // the backend may hold rows
	visits  int  // the loops that are going through the table
	heap    gauge
}

// mapType is what all the Maps of one store share.
type mapType[K comparable, V any] struct {
	Schema[K, V]
	keySize   func(*K) int
	valueSize func(*V) int
}

func newMapType[K comparable, V any](schema Schema[K, V]) *mapType[K, V] {
	return &mapType[K, V]{schema, shape.Sizer[K](), shape.Sizer[V]()}
}

// A Row is the value of a key in a [Map].
type Row[V any] struct {
	Value V
	Time  int64

	// Pin belongs to the record cache. A row stays in memory while it is not 0.
	Pin int32

	Present bool
	stored  bool // the backend has a value for the key
	used    bool // since the last eviction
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
		m.tally.hits++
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
	m.tally.hits++
	return &m.table.entries[i].row
}

// A Hint is a guess at where a key's row is. A wrong one only costs time.
type Hint uint32

// Locate finds several keys at once, which is quicker than one at a time. It
// sets a hint for each, to be passed to [Map.Hinted].
func (m *Map[K, V]) Locate(keys []K, hints []Hint) { m.table.locateAll(keys, hints) }

// Hinted is [Map.Ref] if the hint is right. Otherwise the Ref has no Row.
func (m *Map[K, V]) Hinted(k K, hint Hint) Ref[V] {
	if uint(hint) >= uint(len(m.table.entries)) || m.table.entries[hint].key != k {
		return Ref[V]{}
	}
	row := &m.table.entries[hint].row
	row.used = true
	m.tally.hits++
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
	e.row.used = true
	m.tally.hits++
	if word, bit := &m.table.marks.words[hint>>6], uint64(1)<<(hint&63); *word&bit == 0 {
		*word |= bit
		m.table.marks.count++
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
		return Ref[V]{&m.table.entries[i].row, i}
	}
	row := &m.table.entries[i].row
	row.used = true
	m.tally.hits++
	return Ref[V]{row, i}
}

func (m *Map[K, V]) fetch(k K) Row[V] {
	if !m.partial {
		return Row[V]{}
	}
	var row Row[V]
	m.tally.misses++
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
	if marks := &m.table.marks; marks.words[r.index>>6]>>(r.index&63)&1 == 0 {
		marks.set(r.index)
	}
}

// Remove deletes r's row.
func (m *Map[K, V]) Remove(r Ref[V]) {
	if r.stored {
		m.delete(keyOf(&m.space, &m.Order, m.table.entries[r.index].key))
	}
	m.table.marks.clear(r.index)
	*r.Row = Row[V]{Pin: r.Pin}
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

// Scan visits the rows of a Range. The loop may change the Map, and may or may
// not see its own changes.
func (m *Map[K, V]) Scan(r Range[K]) iter.Seq2[K, Row[V]] {
	if m.partial {
		return m.scanDisk(r)
	}
	return func(yield func(K, Row[V]) bool) {
		m.visits++
		defer m.leave()
		for k, i := range walk(r, m.table.compare, m.table.seek) {
			if row := m.table.entries[i].row; row.Present && !yield(k, row) {
				return
			}
		}
	}
}

// All is a quicker Scan of every row, for a loop that leaves the Map alone.
func (m *Map[K, V]) All() iter.Seq2[K, Row[V]] {
	if m.partial {
		return m.scanDisk(Range[K]{})
	}
	return func(yield func(K, Row[V]) bool) {
		m.visits++
		defer m.leave()
		for _, i := range m.table.sort(upTo(len(m.table.entries))) {
			if e := &m.table.entries[i]; e.row.Present && !yield(e.key, e.row) {
				return
			}
		}
	}
}

// Beside is [Map.All] for the keys of two Maps at once, where one of a key's rows
// may be absent. It visits nothing, and returns false, unless both are in memory.
func (m *Map[K, V]) Beside(other *Map[K, V], visit func(k K, mine, others *Row[V])) bool {
	if m.partial || other.partial {
		return false
	}
	m.visits++
	other.visits++
	defer m.leave()
	defer other.leave()
	var absent Row[V]
	left, right := m.table.sort(upTo(len(m.table.entries))), other.table.sort(upTo(len(other.table.entries)))
	for len(left) > 0 || len(right) > 0 {
		order := len(right) - len(left)
		if len(left) > 0 && len(right) > 0 {
			order = m.table.compare(m.table.entries[left[0]].key, other.table.entries[right[0]].key)
		}
		var e *entry[K, Row[V]]
		mine, others := &absent, &absent
		if order <= 0 {
			e, left = &m.table.entries[left[0]], left[1:]
			mine = &e.row
		}
		if order >= 0 {
			e, right = &other.table.entries[right[0]], right[1:]
			others = &e.row
		}
		if mine.Present || others.Present {
			visit(e.key, mine, others)
		}
	}
	return true
}

func (m *Map[K, V]) leave() { m.visits-- }

// scanDisk reads in growing pages, so that the Disk is free during the loop
// and a scan that stops early has read little.
func (m *Map[K, V]) scanDisk(r Range[K]) iter.Seq2[K, Row[V]] {
	return func(yield func(K, Row[V]) bool) {
		var page []entry[K, Row[V]]
		for rest, size := r, 4; ; size = min(2*size, 1024) {
			m.flush()
			page = page[:0]
			scan(&m.space, &m.Order, rest, func(k K, value []byte) bool {
				page = append(page, entry[K, Row[V]]{k, decodeRow(&m.space, m.Codec, value)})
				return len(page) < size
			})
			for _, e := range page {
				if !yield(e.key, e.row) {
					return
				}
			}
			if len(page) < size {
				return
			}
			start, _ := rest.ends()
			*start = Past(page[size-1].key)
		}
	}
}

func (m *Map[K, V]) load(key, value []byte) {
	k, _ := decodeKey(&m.space, &m.Order, key)
	*m.Ref(k).Row = decodeRow(&m.space, m.Codec, value)
	m.written = true
}

func (m *Map[K, V]) unload(key []byte) {
	k, _ := decodeKey(&m.space, &m.Order, key)
	if i, _ := m.table.find(k); i >= 0 {
		m.table.remove(i)
	}
}

func (m *Map[K, V]) chill() { m.partial, m.written = true, true }

func (m *Map[K, V]) changed() int { return m.table.marks.count }

func (m *Map[K, V]) flush() {
	// A loop that fires may have given values away, and is about to drop them.
	if m.table.marks.count == 0 || m.visits > 0 && m.set.settling {
		return
	}
	m.written = true
	var time [binary.MaxVarintLen64]byte
	write := func(i int) {
		e := &m.table.entries[i]
		put(&m.space, &m.Schema, e.key, binary.AppendVarint(time[:0], e.row.Time), e.row.Value)
		e.row.stored = true
	}
	if m.set.disk == nil {
		m.table.marks.drain(write)
		return
	}
	// An LSM takes keys in order several times faster.
	changed := make([]int, 0, m.table.marks.count)
	m.table.marks.drain(func(i int) { changed = append(changed, i) })
	for _, i := range m.table.sort(changed) {
		write(i)
	}
}

func (m *Map[K, V]) renew(quota *int) bool {
	return m.table.marks.renew(len(m.table.entries), quota, func(i int) int {
		if m.table.entries[i].row.Present && m.table.marks.set(i) {
			return 1
		}
		return 0
	})
}

func (m *Map[K, V]) settle() (int, int64) {
	n := len(m.table.entries)
	if n > 0 && m.set.sampling() {
		e := &m.table.entries[m.heap.pick(n)]
		m.heap.add(sizeOf(m.keySize, &e.key) + sizeOf(m.valueSize, &e.row.Value))
	}
	flat := m.table.bytes()
	if m.keySize != nil || m.valueSize != nil {
		flat *= 2 // The garbage of such rows grows with all that is live; see gauge.total.
	}
	return n, flat + m.heap.total(n)
}

func sizeOf[T any](size func(*T) int, v *T) int {
	if size == nil {
		return 0
	}
	return size(v)
}

func (m *Map[K, V]) evict() {
	if m.visits > 0 {
		return
	}
	before := len(m.table.entries)
	m.table.retain(func(row *Row[V]) bool {
		keep := row.used || row.Pin != 0
		row.used = false
		return keep
	})
	m.partial = m.partial || len(m.table.entries) < before
}
