package state

import "encoding/binary"

// These methods make a Map a [store] of its Set.

func (m *Map[K, V]) load(key, value []byte) {
	k, _ := decodeKey(&m.space, &m.Order, key)
	row := decodeRow(&m.space, m.Codec, value)
	row.uses = usedOnce
	*m.Ref(k).Row = row
	m.written = true
}

func (m *Map[K, V]) unload(key []byte) {
	k, _ := decodeKey(&m.space, &m.Order, key)
	if i, _ := m.table.find(k); i >= 0 {
		m.table.remove(i)
	}
}

func (m *Map[K, V]) markPartial() { m.partial, m.written = true, true }

func (m *Map[K, V]) changed() int { return m.table.dirtyBits.count }

func (m *Map[K, V]) flush() {
	// A loop that fires may have given values away, and is about to drop them.
	if m.table.dirtyBits.count == 0 || m.visits > 0 && m.set.enforcingBudget {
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
		m.table.dirtyBits.drain(write)
		return
	}
	// An LSM takes keys in order several times faster.
	changed := make([]int, 0, m.table.dirtyBits.count)
	m.table.dirtyBits.drain(func(i int) { changed = append(changed, i) })
	for _, i := range m.table.sort(changed) {
		write(i)
	}
}

func (m *Map[K, V]) renew(quota *int) bool {
	return m.table.dirtyBits.renew(len(m.table.entries), quota, func(i int) int {
		if m.table.entries[i].row.Present && m.table.dirtyBits.set(i) {
			return 1
		}
		return 0
	})
}

func (m *Map[K, V]) measure() (int, int64) {
	n := len(m.table.entries)
	if n > 0 && m.set.sampling() {
		e := &m.table.entries[m.heap.pick(n)]
		m.heap.add(sizeOf(m.keySize, &e.key) + sizeOf(m.valueSize, &e.row.Value))
	}
	flat := m.table.bytes()
	if m.keySize != nil || m.valueSize != nil {
		flat *= 2 // The garbage of such rows grows with all that is live; see sizeEstimate.total.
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
	m.drain.rest = nil
	before := len(m.table.entries)
	m.table.retain(func(row *Row[V]) bool {
		keep := row.uses > usedOnce || row.Pin != 0
		row.uses = usedOnce
		return keep
	})
	m.partial = m.partial || len(m.table.entries) < before
}
