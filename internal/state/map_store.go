package state

import (
	"encoding/binary"
	"math"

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

func (m *Map) forgetAll() { m.table, m.drain = m.newTable(), drain{} }

func (m *Map) changed() int { return m.table.dirtyBits.count }

func (m *Map) flush() {
	// A loop that fires may have given values away, and is about to drop them.
	if m.table.dirtyBits.count == 0 || m.visits > 0 && m.set.enforcingBudget {
		return
	}
	m.written = true
	some := make([]int32, 0, locateSize)
	m.table.dirtyBits.drain(func(i int32) {
		if some = append(some, i); len(some) == locateSize {
			m.writeAll(some)
			some = some[:0]
		}
	})
	m.writeAll(some)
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
	for range m.heap.due(n, m.set.sampling() && (m.Weigh != nil || !m.key.Weightless())) {
		i := int32(m.heap.pick(n))
		size := m.key.Weigh(m.table.Key(i))
		if m.Weigh != nil {
			size += m.Weigh(m.table.Value(i))
		}
		m.heap.add(size)
	}
	return n, 2*m.table.bytes() + m.heap.total(n) // Twice, for the reason that sizeEstimate.total gives.
}

// evict goes round the entries like a clock's hand, and spares once those that have been used again.
func (m *Map) evict(share float64) {
	if m.visits > 0 {
		return
	}
	t := &m.table
	m.drain.rest, t.index = nil, nil
	keep := t.len - int32(math.Ceil(share*float64(t.len)))
	for steps := 2 * int(t.len); t.len > keep && steps > 0; steps-- {
		// A removal brings the newest entry here, which then has a whole round.
		if m.hand++; m.hand >= t.len {
			m.hand = 0
		}
		h := t.header(m.hand)
		if h.uses > usedOnce || h.Pin != 0 {
			h.uses = usedOnce
			continue
		}
		if t.dirtyBits.clear(m.hand) {
			m.write(m.hand)
		}
		t.remove(m.hand)
		m.partial, m.written = true, true
	}
	t.shrink()
}
