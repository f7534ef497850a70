package state

import "github.com/millrace-streams/millrace/internal/types"

// A Queue is a store of sorted rows that are mostly taken from the front, such
// as timers and records that wait for a watermark.
type Queue[V any] struct {
	Sorted[V]
	renewing Bound
}

// NewQueue adds a Queue to set. The kind says what its rows mean.
func NewQueue[V any](set *Set, rows Rows[V], kind string) *Queue[V] {
	q := new(Queue[V])
	q.sortedType = &sortedType[V]{Rows: rows}
	q.space = set.add(rows.Name, kind, q)
	return q
}

// NewKeyQueue is [NewQueue] for rows whose keys say it all.
func NewKeyQueue(set *Set, name string, order Order, kind string) *Queue[struct{}] {
	return NewQueue(set, Rows[struct{}]{Name: name, Order: order, Codec: Nothing{}}, kind)
}

// Remove is [Sorted.Delete], and returns the Queue's own copy of the row's Key, for a
// [types.Pool], or nil if it had none or still needs it.
func (q *Queue[V]) Remove(s SortKey) (key types.Ptr) {
	if e := q.rows.seek(&q.Order, At(s), false); e != nil && q.Order.compare(&e.key, &s) == 0 {
		key = e.key.Key
	}
	if q.Delete(s); key == q.edge.Key || key == q.renewing.Key {
		return nil
	}
	return key
}

func (q *Queue[V]) markPartial() { q.partial = true }

func (q *Queue[V]) renew(quota *int) bool {
	for ; *quota > 0; q.renewing.Excluded = true {
		e := q.rows.seek(&q.Order, q.renewing, false)
		if e == nil {
			q.renewing = Bound{}
			return true
		}
		if q.mark(&e.row) {
			*quota--
		}
		q.renewing = At(e.key)
	}
	return false
}

func (q *Queue[V]) measure() (int, int64) {
	if q.set.sampling() {
		q.sample()
	}
	return q.total, q.bytes()
}

// evict keeps the head, and with it an edge: a read from the very start would
// have to step over the tombstones of every row ever taken.
func (q *Queue[V]) evict(float64) {
	q.flush()
	if len(q.rows.chunks) < 2 {
		return
	}
	head := q.rows.chunks[0]
	q.rows.chunks = [][]entry[cell[V]]{head}
	q.size, q.total = len(head), len(head)
	q.partial, q.edge = true, At(head[len(head)-1].key)
}
