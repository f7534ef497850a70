package state

import "github.com/millrace-streams/millrace/internal/types"

// These hand back the memory that a store has done with, for a [types.Pool].

// Swap is [Sorted.Put], and returns the row that it replaces if that was in memory.
func (o *Sorted[V]) Swap(s SortKey, v V) (old V) {
	if !o.covers(s) {
		o.write(s, v)
		return old
	}
	c := o.cell(s)
	old, c.value = c.value, v
	o.mark(c)
	return old
}

// DeleteFunc deletes the rows for which del, which must not use the Sorted, returns true.
// In memory it steps from row to row, where a Scan would search for each.
func (o *Sorted[V]) DeleteFunc(del func(SortKey, V) bool) {
	if o.partial {
		for s, v := range o.Scan(Range{}) {
			if del(s, v) {
				o.Delete(s)
			}
		}
		return
	}
	for c, i := 0, 0; c < len(o.rows.chunks); {
		switch chunk := o.rows.chunks[c]; {
		case i == len(chunk):
			c, i = c+1, 0
		case del(chunk[i].key, chunk[i].row.value):
			o.Delete(chunk[i].key) // The next row takes its place.
		default:
			i++
		}
	}
}

// Remove is [Sorted.Delete], and returns the Queue's own copy of the row's Key, or nil
// if it had none or still needs it.
func (q *Queue[V]) Remove(s SortKey) (key types.Ptr) {
	if e := q.rows.seek(&q.Order, At(s), false); e != nil && q.Order.compare(&e.key, &s) == 0 {
		key = e.key.Key
	}
	if q.Delete(s); key == q.edge.Key || key == q.renewing.Key {
		return nil
	}
	return key
}
