package state

import "github.com/millrace-streams/millrace/internal/types"

// A Queue is a store of sorted rows that are mostly taken from the front, such
// as timers and records that wait for a watermark.
type Queue[V any] struct {
	Sorted[V]
	renewing Bound

	ahead  keyBatch
	loaded int // the rows at the front whose keys have been loaded
}

// NewQueue adds a Queue to set. The kind says what its rows mean.
func NewQueue[V any](set *Set, rows Rows[V], kind string) *Queue[V] {
	q := &Queue[V]{ahead: keyBatch{key: rows.Order.Key}}
	q.sortedType = &sortedType[V]{Rows: rows}
	q.space = set.add(rows.Name, kind, q)
	return q
}

// NewKeyQueue is [NewQueue] for rows whose keys say it all.
func NewKeyQueue(set *Set, name string, order Order, kind string) *Queue[struct{}] {
	return NewQueue(set, Rows[struct{}]{Name: name, Order: order, Codec: Nothing{}}, kind)
}

// Remove is [Sorted.Delete], and returns the Queue's own copy of the row's Key, for a
// [types.Pool], or nil if it had none.
func (q *Queue[V]) Remove(s SortKey) (key types.Ptr) { return q.take(s) }

// LoadAhead precedes the taking of each row from the front. Whenever it has come to the
// end of those that it has seen, it passes load the Keys of the next with times below limit.
func (q *Queue[V]) LoadAhead(limit int64, load func(types.Column, types.Selection)) {
	if q.loaded--; q.loaded <= 0 {
		q.loadAhead(limit, load)
	}
}

func (q *Queue[V]) loadAhead(limit int64, load func(types.Column, types.Selection)) {
	for e := range q.rows.all() {
		if e.key.Time >= limit || q.ahead.len == keysAhead {
			break
		}
		q.ahead.add(e.key.Key)
	}
	if q.loaded = int(q.ahead.len); q.loaded > 1 {
		load(q.ahead.keys, q.ahead.rows())
	}
	q.ahead.reset()
}

func (q *Queue[V]) load(key, value []byte) {
	s, _ := q.decodeKey(&q.Order, key)
	q.restore(s, q.decode(&q.space, value), true)
}

func (q *Queue[V]) markPartial() { q.partial = true }

func (q *Queue[V]) renew(quota *int) bool {
	for *quota > 0 {
		e := q.rows.seek(&q.Order, q.renewing, false)
		if e == nil {
			q.renewing = Bound{}
			return true
		}
		if e, _ = q.rows.put(&q.Order, e.key); q.mark(&e.row) {
			*quota--
		}
		q.renewing = Past(e.key)
	}
	q.renewing.SortKey = q.own(q.renewing.SortKey)
	return false
}

func (q *Queue[V]) measure() (int, int64) {
	q.forgetReads()
	return q.total, q.bytes()
}

// evict keeps the head, and with it an edge: a read from the very start would
// have to step over the tombstones of every row ever taken.
func (q *Queue[V]) evict(share float64) {
	q.forgetReads()
	q.trim(int64(float64(q.bytes())*(1-share)), 1)
}

func (q *Queue[V]) forgetAll() {
	q.sortedType.forgetAll()
	q.Sorted, q.loaded = Sorted[V]{space: q.space, sortedType: q.sortedType}, 0
}
