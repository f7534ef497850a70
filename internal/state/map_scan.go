package state

import (
	"iter"

	"github.com/millrace-streams/millrace/internal/types"
)

// Scan visits the rows of a Range. The loop may change the Map, and may or may
// not see its own changes. It may keep the keys and the values, which are shallow copies.
func (m *Map) Scan(r Range) iter.Seq2[types.Ptr, Row] {
	if m.partial {
		return m.scanDisk(r)
	}
	return func(yield func(types.Ptr, Row) bool) {
		m.visits++
		defer m.leave()
		walk(r, &m.order, m.table.seek, func(s SortKey, i int32) bool {
			row := m.row(i)
			row.Value = m.value.Box(row.Value)
			return row.Value == nil || yield(s.Key, row)
		})
	}
}

// Keys is a [KeyScan].
func (m *Map) Keys(r Range) iter.Seq[types.Ptr] {
	return func(yield func(types.Ptr) bool) {
		for k := range m.Scan(r) {
			if !yield(k) {
				return
			}
		}
	}
}

// All is a quicker Scan of every row, for a loop that leaves the Map alone. It only
// lends the keys and the values.
func (m *Map) All() iter.Seq2[types.Ptr, Row] {
	if m.partial {
		return m.scanDisk(Range{})
	}
	return func(yield func(types.Ptr, Row) bool) {
		m.visits++
		defer m.leave()
		for _, i := range m.table.inOrder(0) {
			if row := m.row(i); row.Value != nil && !yield(m.table.Key(i), row) {
				return
			}
		}
	}
}

// Zip is [Map.All] for the keys of two Maps at once, where one of a key's rows
// may be absent. It visits nothing, and returns false, unless both are in memory.
func (m *Map) Zip(other *Map, visit func(k types.Ptr, mine, others Row) (more bool)) bool {
	if m.partial || other.partial {
		return false
	}
	m.visits++
	other.visits++
	defer m.leave()
	defer other.leave()
	left, right := m.table.inOrder(0), other.table.inOrder(0)
	for len(left) > 0 || len(right) > 0 {
		order := len(right) - len(left)
		if len(left) > 0 && len(right) > 0 {
			order = m.key.Compare(m.table.Key(left[0]), other.table.Key(right[0]))
		}
		var k types.Ptr
		var mine, others Row
		if order <= 0 {
			k, mine, left = m.table.Key(left[0]), m.row(left[0]), left[1:]
		}
		if order >= 0 {
			k, others, right = other.table.Key(right[0]), other.row(right[0]), right[1:]
		}
		if (mine.Value != nil || others.Value != nil) && !visit(k, mine, others) {
			break
		}
	}
	return true
}

func (m *Map) leave() { m.visits-- }

// scanDisk reads in growing pages, so that the Disk is free during the loop
// and a scan that stops early has read little.
func (m *Map) scanDisk(r Range) iter.Seq2[types.Ptr, Row] {
	return func(yield func(types.Ptr, Row) bool) {
		const mostBytes = 256 << 10
		var page []entry[Row]
		for rest, size := r, 4; ; size = min(2*size, 1024) {
			m.flush()
			clear(page)
			page = page[:0]
			bytes, full := 0, false
			m.scan(&m.order, rest, func(s SortKey, value []byte) bool {
				v := m.value.New()
				page = append(page, entry[Row]{s, Row{Value: v, Time: m.decodeRow(m.Codec, value, v)}})
				bytes += len(value)
				full = len(page) == size || bytes > mostBytes
				return !full
			})
			for _, e := range page {
				if !yield(e.key.Key, e.row) {
					return
				}
			}
			if !full {
				return
			}
			start, _ := rest.ends()
			*start = Past(page[len(page)-1].key)
		}
	}
}
