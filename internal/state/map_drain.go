package state

import "github.com/millrace-streams/millrace/internal/types"

// A drain is where [Map.Drain] has stopped. It only saves time: the rows that it has
// visited are gone, so it could as well start again.
type drain struct {
	rest    []int32 // the indexes of the entries to come, while there are so many
	entries int32
	from    Bound // on the Disk
}

// Drain is [Map.All] for a Map that takes no more writes, and is to be dropped. If
// visit asks it to stop, it deletes the rows so far and returns false, and the next
// call goes on with the rest.
func (m *Map) Drain(visit func(k types.Ptr, row Row) (stop bool)) (done bool) {
	if m.partial {
		return m.drainDisk(visit)
	}
	m.visits++
	defer m.leave()
	order := m.drain.rest
	if order == nil || m.drain.entries != m.table.len {
		order = m.table.inOrder(0)
	}
	for n, i := range order {
		if row := m.row(i); row.Value == nil || !visit(m.table.Key(i), row) {
			continue
		}
		// The entries stay, absent, so that the rest need not be sorted again.
		for _, i := range order[:n+1] {
			m.erase(i)
		}
		m.drain.rest, m.drain.entries = order[n+1:], m.table.len
		return false
	}
	return true
}

func (m *Map) drainDisk(visit func(types.Ptr, Row) bool) bool {
	visited := Range{Low: m.drain.from}
	for k, row := range m.scanDisk(visited) {
		if visit(k, row) {
			visited.High = AtKey(k)
			break
		}
	}
	if !visited.High.Set {
		return true
	}
	for k := range m.Keys(visited) {
		if i, _ := m.table.Find(k); i >= 0 {
			m.table.remove(i)
		}
		m.delete(&m.order, ByKey(k))
	}
	m.drain.from = Past(visited.High.SortKey)
	return false
}
