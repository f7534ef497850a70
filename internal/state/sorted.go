package state

import (
	"iter"
	"math"
	"unsafe"

	"github.com/millrace-streams/millrace/internal/types"
)

// A Sorted is rows in the order of their keys: a [Queue], or one key's share of
// a [Series]. Every operation costs the logarithm of its length.
//
// On a Disk, memory holds one unbroken run of the rows, from the busy end (a
// queue's head, a series' tail) to an edge. A read beyond the edge moves it a
// page further, so a Sorted in use comes into memory, and eviction moves it back.
// Writes beyond it go straight through.
type Sorted[V any] struct {
	space
	*sortedType[V]
	rows list[cell[V]]
	size int

	edge Bound // the last key covered, if any is

	// floor, if not nil, is a key that the Disk has no rows below. It spares scans
	// the tombstones of all that a long series has lost to expiry.
	floor *SortKey

	listed  int32 // its place in sortedType.unflushed, plus one
	partial bool  // the Disk may hold rows beyond the edge
	lookups uint8 // of a Series' key, up to 2; eviction takes it back to 1
}

type cell[V any] struct {
	value         V
	weight        uint32 // the bytes that it and its key point to
	dirty, stored bool
}

const maxWeight = math.MaxInt32

// sortedType is what all the Sorteds of one store share.
type sortedType[V any] struct {
	Rows[V]
	tailBusy  bool
	changes   int
	unflushed []*Sorted[V]
	emptied   func(*Sorted[V])

	// These are of the rows in memory.
	total, room int
	weight      int64

	steadyEdits int // the calls of EditLast since one found that a weight had changed

	reads[V]
}

// covers reports whether memory has the whole truth about key s.
func (o *Sorted[V]) covers(s SortKey) bool {
	if !o.partial || !o.edge.Set {
		return !o.partial
	}
	c := o.Order.compare(&s, &o.edge.SortKey)
	return c == 0 || (c > 0) == o.tailBusy
}

// Put sets the row of s. What v points to is then the store's.
func (o *Sorted[V]) Put(s SortKey, v V) { o.Swap(s, v) }

// Swap is [Sorted.Put], and returns the row that it replaces if that was in memory.
func (o *Sorted[V]) Swap(s SortKey, v V) (old V) {
	if !o.covers(s) {
		o.writeThrough(s, v)
		return old
	}
	room := o.rows.room
	e, added := o.rows.put(&o.Order, s)
	if added {
		o.grew(1, room)
	}
	if old, e.row.value = e.row.value, v; added || o.Weigh != nil {
		o.reweigh(e)
	}
	o.mark(&e.row)
	return old
}

// grew counts so many more rows, given the room that the list had before.
func (o *Sorted[V]) grew(rows, room int) {
	o.size += rows
	o.total += rows
	o.room += o.rows.room - room
}

// reweigh reports whether the weight of a row has changed.
func (t *sortedType[V]) reweigh(e *entry[cell[V]]) bool {
	var bytes int
	if t.Order.Key != nil {
		bytes = t.Order.Key.WeighBox(e.key.Key)
	}
	if t.Weigh != nil {
		bytes += t.Weigh(&e.row.value)
	}
	before := e.row.weight
	e.row.weight = uint32(min(bytes, maxWeight))
	t.weight += int64(e.row.weight) - int64(before)
	return e.row.weight != before
}

// mark notes a change to a row, whose chunk must be marked as edited.
func (o *Sorted[V]) mark(c *cell[V]) bool {
	if c.dirty {
		return false
	}
	c.dirty = true
	o.changes++
	if o.listed == 0 {
		o.unflushed = append(o.unflushed, o)
		o.listed = int32(len(o.unflushed))
	}
	return true
}

// unlist takes a Sorted with no changes out of those to flush.
func (o *Sorted[V]) unlist() {
	if o.listed > 0 {
		last := len(o.unflushed) - 1
		moved := o.unflushed[last]
		o.unflushed[o.listed-1], moved.listed = moved, o.listed
		o.unflushed[last], o.unflushed, o.listed = nil, o.unflushed[:last], 0
	}
}

// Delete removes the row of s, if there is one.
func (o *Sorted[V]) Delete(s SortKey) { o.take(s) }

// take is [Sorted.Delete], and returns the store's copy of the Key if that was in memory.
func (o *Sorted[V]) take(s SortKey) (key types.Ptr) {
	// Most often s is what First has returned.
	if first := o.rows.end(false); first != nil && first.key == s {
		o.deleteAt(0, 0)
		return s.Key
	}
	if !o.covers(s) {
		o.deleteThrough(s)
	} else if c, i, found := o.rows.search(&o.Order, s); found {
		key = o.rows.at(c, i).key.Key
		o.deleteAt(c, i)
	}
	return key
}

func (o *Sorted[V]) deleteAt(c, i int) {
	if e := o.rows.at(c, i); e.row.stored {
		o.delete(&o.Order, e.key)
	}
	o.forget(c, i)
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
		switch entries := o.rows.chunks[c].entries; {
		case i == len(entries):
			c, i = c+1, 0
		case del(entries[i].key, entries[i].row.value):
			o.deleteAt(c, i) // The next row takes its place.
		default:
			i++
		}
	}
}

// forget takes a row out of memory.
func (o *Sorted[V]) forget(c, i int) {
	row, room := &o.rows.at(c, i).row, o.rows.room
	if o.weight -= int64(row.weight); row.dirty {
		o.changes--
	}
	o.rows.deleteAt(c, i)
	if o.grew(-1, room); o.size == 0 && o.emptied != nil {
		o.emptied(o)
	}
}

// Get returns the row of s.
func (o *Sorted[V]) Get(s SortKey) (v V, ok bool) {
	if k, v, ok := o.Seek(At(s), o.tailBusy); ok && o.Order.compare(&k, &s) == 0 {
		return v, true
	}
	return v, false
}

// First returns the row with the lowest key.
func (o *Sorted[V]) First() (SortKey, V, bool) { return o.end(false) }

// Last returns the row with the highest key.
func (o *Sorted[V]) Last() (SortKey, V, bool) { return o.end(true) }

func (o *Sorted[V]) end(last bool) (SortKey, V, bool) {
	if e := o.rows.end(last); e != nil && (last == o.tailBusy || !o.partial) {
		return e.key, e.row.value, true
	}
	return o.Seek(Bound{}, last)
}

// EditLast returns a series' last row to be changed in place, until the Sorted is
// next used, if that row is in memory. It is written back, changed or not.
func (o *Sorted[V]) EditLast() *V {
	n := len(o.rows.chunks)
	if n == 0 {
		return nil
	}
	c := &o.rows.chunks[n-1]
	e := c.last()
	if !e.row.dirty {
		c.edited = o.mark(&e.row)
	}
	// This weighs the edits before, and seldom where they make no difference.
	if o.steadyEdits++; (o.steadyEdits < 256 || o.steadyEdits%17 == 0) && o.reweigh(e) {
		o.steadyEdits = 0
	}
	return &e.row.value
}

// FirstTime returns the time of the first row, or [End].
func (o *Sorted[V]) FirstTime() int64 {
	if !o.partial && o.size > 0 {
		return o.rows.at(0, 0).key.Time
	}
	if s, _, ok := o.First(); ok {
		return s.Time
	}
	return End
}

// Scan visits the rows of a Range. The loop may change the Sorted, and sees its
// own changes.
func (o *Sorted[V]) Scan(r Range) iter.Seq2[SortKey, V] {
	return func(yield func(SortKey, V) bool) { walk(r, &o.Order, o.Seek, yield) }
}

// Seek returns the first row from b on.
func (o *Sorted[V]) Seek(b Bound, reverse bool) (s SortKey, v V, ok bool) {
	outward := reverse == o.tailBusy
	for mayLoad := true; ; mayLoad = false {
		if !o.partial || b.Set && o.covers(b.SortKey) || !b.Set && outward {
			if e := o.rows.seek(&o.Order, b, reverse); e != nil {
				return e.key, e.row.value, true
			}
			if !o.partial || !outward {
				return s, v, false
			}
			if o.edge.Set {
				b = Past(o.edge.SortKey)
			}
		}
		switch e, known := o.seekCursor(b, reverse); {
		case e != nil:
			return e.key, e.row.value, true
		case known && outward:
			return s, v, false
		case known:
			b = At(o.edge.SortKey)
		case mayLoad && o.mayGrow():
			o.loadPage()
		default:
			o.readCursor(b, reverse)
		}
	}
}

// restore sets a row without marking it as changed.
func (o *Sorted[V]) restore(s SortKey, v V, stored bool) *cell[V] {
	room := o.rows.room
	e, added := o.rows.put(&o.Order, s)
	if added {
		o.grew(1, room)
	}
	e.row.value, e.row.stored = v, stored
	o.reweigh(e)
	return &e.row
}

func (o *Sorted[V]) unload(key []byte) {
	s, _ := o.decodeKey(&o.Order, key)
	if c, i, found := o.rows.search(&o.Order, s); found {
		o.forget(c, i)
	}
}

// bytes returns what the rows in memory cost. That is twice their size, since rows
// that come and go leave as much garbage as is live before Go's collector runs.
func (t *sortedType[V]) bytes() int64 {
	return 2 * (int64(t.room)*int64(unsafe.Sizeof(entry[cell[V]]{})) + t.weight)
}

func (t *sortedType[V]) forgetAll() {
	t.forgetReads()
	t.total, t.room, t.weight = 0, 0, 0
}

func (t *sortedType[V]) changed() int { return t.changes }

func (t *sortedType[V]) flush() {
	for _, o := range t.unflushed {
		o.rows.edited(func(entries []entry[cell[V]]) {
			for i := range entries {
				if e := &entries[i]; e.row.dirty {
					o.write(e.key, e.row.value)
					e.row.dirty, e.row.stored = false, true
				}
			}
		})
		o.listed = 0
	}
	clear(t.unflushed)
	t.unflushed, t.changes = t.unflushed[:0], 0
}
