package state

import (
	"encoding/binary"
	"slices"

	"github.com/millrace-streams/millrace/internal/types"
)

// These methods make a Map a [store] of its Set.

// decodeOwnKey returns a key that is valid until the layout is next used.
func (sp *space) decodeOwnKey(l *layout, data []byte) (k types.Ptr, rest []byte) {
	rest, err := l.key.Decode(data, l.scratch)
	sp.checkSaved("key", err)
	return l.scratch, rest
}

func (m *Map) load(key, value []byte) {
	k, _ := m.decodeOwnKey(m.layout, key)
	r := m.Ref(k)
	*r.Header = Header{Time: m.decodeRow(m.Codec, value, r.Value), Present: true, stored: true, uses: usedOnce}
	m.written = true
}

func (m *Map) unload(key []byte) {
	k, _ := m.decodeOwnKey(m.layout, key)
	if i, _ := m.table.Find(k); i >= 0 {
		m.table.remove(i)
	}
}

func (m *Map) markPartial() { m.partial, m.written = true, true }

func (m *Map) changed() int { return m.table.dirtyBits.count }

func (m *Map) flush() {
	// A loop that fires may have given values away, and is about to drop them.
	if m.table.dirtyBits.count == 0 || m.visits > 0 && m.set.enforcingBudget {
		return
	}
	m.written = true
	if m.set.disk == nil {
		some := make([]int32, 0, locateSize)
		m.table.dirtyBits.drain(func(i int32) {
			if some = append(some, i); len(some) == locateSize {
				m.writeAll(some)
				some = some[:0]
			}
		})
		m.writeAll(some)
		return
	}
	// An LSM takes keys in order several times faster.
	changed := make([]int32, 0, m.table.dirtyBits.count)
	m.table.dirtyBits.drain(func(i int32) { changed = append(changed, i) })
	m.key.Sort(m.table.keys, changed)
	for some := range slices.Chunk(changed, locateSize) {
		m.writeAll(some)
	}
}

func (m *Map) writeAll(entries []int32) {
	m.table.touched += m.key.Touch(m.table.keys, entries)
	for _, i := range entries {
		m.write(i)
	}
}

func (m *Map) write(i int32) {
	h := m.table.header(i)
	m.put(&m.order, ByKey(m.table.Key(i)), func(dst []byte) ([]byte, error) {
		return m.Codec.Append(binary.AppendVarint(dst, h.Time), m.table.Value(i))
	})
	h.stored = true
}

func (m *Map) renew(quota *int) bool {
	return m.table.dirtyBits.renew(m.table.len, quota, func(i int32) int {
		if m.table.header(i).Present && m.table.dirtyBits.set(i) {
			return 1
		}
		return 0
	})
}

func (m *Map) measure() (int, int64) {
	n := m.table.Len()
	if n > 0 && m.set.sampling() {
		i := int32(m.heap.pick(n))
		size := m.key.Weigh(m.table.Key(i))
		if m.Weigh != nil {
			size += m.Weigh(m.table.Value(i))
		}
		m.heap.add(size)
	}
	flat := m.table.bytes()
	if !m.key.Weightless() || m.Weigh != nil {
		flat *= 2 // The garbage of such rows grows with all that is live; see sizeEstimate.total.
	}
	return n, flat + m.heap.total(n)
}

func (m *Map) evict(float64) {
	m.flush()
	if m.visits > 0 {
		return
	}
	m.drain.rest = nil
	before := m.table.len
	m.table.retain(func(i int32) bool {
		h := m.table.header(i)
		keep := h.uses > usedOnce || h.Pin != 0
		h.uses = usedOnce
		return keep
	})
	m.partial = m.partial || m.table.len < before
}
