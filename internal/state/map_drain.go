package state

// A drain is where [Map.Drain] has stopped. It only saves time: the rows that it has
// visited are gone, so it could as well start again.
type drain[K comparable] struct {
	rest    []int // the indexes of the entries to come, while there are so many
	entries int
	from    Bound[K] // on the Disk
}

// Drain is [Map.All] for a Map that takes no more writes, and is to be dropped. If
// visit asks it to stop, it deletes the rows so far and returns false, and the next
// call goes on with the rest.
func (m *Map[K, V]) Drain(visit func(K, Row[V]) (stop bool)) (done bool) {
	if m.partial {
		return m.drainDisk(visit)
	}
	m.visits++
	defer m.leave()
	order := m.drain.rest
	if order == nil || m.drain.entries != len(m.table.entries) {
		order = m.table.inOrder()
	}
	for n, i := range order {
		if e := &m.table.entries[i]; !e.row.Present || !visit(e.key, e.row) {
			continue
		}
		// The entries stay, absent, so that the rest need not be sorted again.
		for _, i := range order[:n+1] {
			e := &m.table.entries[i]
			if e.row.stored {
				m.delete(keyOf(&m.space, &m.Order, e.key))
			}
			m.table.dirtyBits.clear(i)
			e.row = Row[V]{}
		}
		m.drain.rest, m.drain.entries = order[n+1:], len(m.table.entries)
		return false
	}
	return true
}

func (m *Map[K, V]) drainDisk(visit func(K, Row[V]) bool) bool {
	visited := Range[K]{Low: m.drain.from}
	m.scanDisk(visited)(func(k K, row Row[V]) bool {
		if visit(k, row) {
			visited.High = At(k)
		}
		return !visited.High.Set
	})
	if !visited.High.Set {
		return true
	}
	m.Keys(visited)(func(k K) bool {
		if i, _ := m.table.find(k); i >= 0 {
			m.table.remove(i)
		}
		m.delete(keyOf(&m.space, &m.Order, k))
		return true
	})
	m.drain.from = Past(visited.High.Key)
	return false
}
