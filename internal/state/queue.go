package state

// A Queue is a store of sorted rows that are mostly taken from the front, such
// as timers and records that wait for a watermark.
type Queue[S comparable, V any] struct {
	Sorted[S, V]
	renewing Bound[S]
}

// NewQueue adds a Queue to set. The kind says what its rows mean.
func NewQueue[S comparable, V any](set *Set, schema Schema[S, V], kind string) *Queue[S, V] {
	q := new(Queue[S, V])
	q.sortedType = newSortedType(schema, false)
	q.space = set.add(schema.Name, kind, q)
	return q
}

func (q *Queue[S, V]) markPartial() { q.partial = true }

func (q *Queue[S, V]) renew(quota *int) bool {
	for ; *quota > 0; q.renewing.Excluded = true {
		e := q.rows.seek(q.Order.Compare, q.renewing, false)
		if e == nil {
			q.renewing = Bound[S]{}
			return true
		}
		if q.mark(&e.row) {
			*quota--
		}
		q.renewing = At(e.key)
	}
	return false
}

func (q *Queue[S, V]) measure() (int, int64) {
	if q.set.sampling() {
		q.sample()
	}
	return q.total, q.bytes()
}

// evict keeps the head, and with it an edge: a read from the very start would
// have to step over the tombstones of every row ever taken.
func (q *Queue[S, V]) evict() {
	if len(q.rows.chunks) < 2 {
		return
	}
	head := q.rows.chunks[0]
	q.rows.chunks = [][]entry[S, cell[V]]{head}
	q.size, q.total = len(head), len(head)
	q.partial, q.edge = true, At(head[len(head)-1].key)
}
