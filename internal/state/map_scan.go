package state

import "iter"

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
		for _, i := range m.table.inOrder() {
			if e := &m.table.entries[i]; e.row.Present && !yield(e.key, e.row) {
				return
			}
		}
	}
}

// Zip is [Map.All] for the keys of two Maps at once, where one of a key's rows
// may be absent. It visits nothing, and returns false, unless both are in memory.
func (m *Map[K, V]) Zip(other *Map[K, V], visit func(k K, mine, others *Row[V]) (more bool)) bool {
	if m.partial || other.partial {
		return false
	}
	m.visits++
	other.visits++
	defer m.leave()
	defer other.leave()
	var absent Row[V]
	left, right := m.table.inOrder(), other.table.inOrder()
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
		if (mine.Present || others.Present) && !visit(e.key, mine, others) {
			break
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
