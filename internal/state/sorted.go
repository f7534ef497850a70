package state

import (
	"iter"
	"unsafe"
)

// pageRows is how many rows a Sorted reads from the Disk at a time.
const pageRows = 64

// A Sorted is rows in the order of their keys: a [Queue], or one key's share of
// a [Series]. Every operation costs the logarithm of its length.
//
// On a Disk, memory holds one unbroken run of the rows, from the busy end (a
// queue's head, a series' tail) to an edge. A read beyond the edge moves it a
// page further, so a Sorted in use comes into memory; writes beyond it go straight through.
type Sorted[V any] struct {
	space
	*sortedType[V]
	rows list[cell[V]]
	size int

	partial bool  // the Disk may hold rows beyond the edge
	edge    Bound // the last key covered, if any is
	dirty   bool  // listed in sortedType.unflushed
	used    bool  // since the last eviction
}

type cell[V any] struct {
	value         V
	dirty, stored bool
}

// sortedType is what all the Sorteds of one store share.
type sortedType[V any] struct {
	Rows[V]
	tailBusy  bool
	total     int // rows in memory
	changes   int
	unflushed []*Sorted[V]
	emptied   func(*Sorted[V])

	heap sizeEstimate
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
		o.write(s, v)
		return old
	}
	c := o.cell(s)
	old, c.value = c.value, v
	o.mark(c)
	return old
}

func (o *Sorted[V]) write(s SortKey, v V) {
	o.put(&o.Order, s, func(dst []byte) ([]byte, error) { return o.Codec.Append(dst, v) })
}

func (t *sortedType[V]) decode(sp *space, value []byte) (v V) {
	sp.decodeValue(func() (err error) {
		v, err = t.Codec.Decode(value)
		return err
	})
	return v
}

func (o *Sorted[V]) cell(s SortKey) *cell[V] {
	e, added := o.rows.put(&o.Order, s)
	if added {
		o.size++
		o.total++
	}
	return &e.row
}

func (o *Sorted[V]) mark(c *cell[V]) bool {
	if c.dirty {
		return false
	}
	c.dirty = true
	o.changes++
	if !o.dirty {
		o.dirty = true
		o.unflushed = append(o.unflushed, o)
	}
	return true
}

// Delete removes the row of s, if there is one.
func (o *Sorted[V]) Delete(s SortKey) {
	if !o.covers(s) || o.forget(s).stored {
		o.delete(&o.Order, s)
	}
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

func (o *Sorted[V]) forget(s SortKey) cell[V] {
	c, found := o.rows.delete(&o.Order, s)
	if !found {
		return c
	}
	if c.dirty {
		o.changes--
	}
	o.total--
	if o.size--; o.size == 0 && o.emptied != nil {
		o.emptied(o)
	}
	return c
}

// Get returns the row of s.
func (o *Sorted[V]) Get(s SortKey) (v V, ok bool) {
	if k, v, ok := o.Seek(At(s), o.tailBusy); ok && o.Order.compare(&k, &s) == 0 {
		return v, true
	}
	return v, false
}

// First returns the row with the lowest key.
func (o *Sorted[V]) First() (SortKey, V, bool) { return o.Seek(Bound{}, false) }

// Last returns the row with the highest key.
func (o *Sorted[V]) Last() (SortKey, V, bool) { return o.Seek(Bound{}, true) }

// EditLast returns a series' last row to be changed in place, until the Sorted is
// next used, if that row is in memory. It is written back, changed or not.
func (o *Sorted[V]) EditLast() *V {
	n := len(o.rows.chunks)
	if n == 0 {
		return nil
	}
	chunk := o.rows.chunks[n-1]
	c := &chunk[len(chunk)-1].row
	if !c.dirty {
		o.mark(c)
	}
	return &c.value
}

// FirstTime returns the time of the first row, or [End].
func (o *Sorted[V]) FirstTime() int64 {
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
	for warmed := false; ; warmed = true {
		if !o.partial || b.Set && o.covers(b.SortKey) || !b.Set && outward {
			if e := o.rows.seek(&o.Order, b, reverse); e != nil {
				return e.key, e.row.value, true
			}
			if !o.partial || !outward {
				return s, v, false
			}
		}
		if warmed {
			return o.seekDisk(b, reverse)
		}
		o.loadPage()
	}
}

func (o *Sorted[V]) seekDisk(b Bound, reverse bool) (s SortKey, v V, ok bool) {
	// The Disk answers for the rows beyond the edge. If it has none there, the
	// answer is the nearest row on this side, so nothing has to be flushed.
	r, inward := from(b, reverse), reverse != o.tailBusy
	if _, stop := r.ends(); inward {
		*stop = Past(o.edge.SortKey)
	}
	o.scan(&o.Order, r, func(k SortKey, value []byte) bool {
		s, v, ok = k, o.decode(&o.space, value), true
		return false
	})
	if !ok && inward {
		return o.Seek(At(o.edge.SortKey), reverse)
	}
	return s, v, ok
}

// loadPage reads the next page beyond the edge.
func (o *Sorted[V]) loadPage() {
	beyond, n := o.edge, 0
	beyond.Excluded = true
	o.scan(&o.Order, from(beyond, o.tailBusy), func(s SortKey, value []byte) bool {
		o.loadRow(s, value)
		o.edge = At(s)
		n++
		return n < pageRows
	})
	o.partial = n == pageRows
}

func (o *Sorted[V]) loadRow(s SortKey, value []byte) {
	v := o.decode(&o.space, value)
	*o.cell(s) = cell[V]{value: v, stored: true}
}

func (o *Sorted[V]) load(key, value []byte) {
	s, _ := o.decodeKey(&o.Order, key)
	o.loadRow(s, value)
}

func (o *Sorted[V]) unload(key []byte) {
	s, _ := o.decodeKey(&o.Order, key)
	o.forget(s)
}

// sample adds one of o's rows to the estimate of their size.
func (o *Sorted[V]) sample() {
	if n := len(o.rows.chunks); n > 0 {
		chunk := o.rows.chunks[o.heap.pick(n)]
		e := &chunk[o.heap.samples%len(chunk)]
		size := 0
		if o.Order.Key != nil {
			size = o.Order.Key.WeighBox(e.key.Key)
		}
		if o.Weigh != nil {
			size += o.Weigh(&e.row.value)
		}
		o.heap.add(size)
	}
}

func (t *sortedType[V]) bytes() int64 {
	// Chunks are two thirds full on average.
	return int64(t.total)*int64(unsafe.Sizeof(entry[cell[V]]{}))*3/2 + t.heap.total(t.total)
}

func (t *sortedType[V]) changed() int { return t.changes }

func (t *sortedType[V]) flush() {
	for _, o := range t.unflushed {
		for e := range o.rows.all() {
			if c := &e.row; c.dirty {
				o.write(e.key, c.value)
				c.dirty, c.stored = false, true
			}
		}
		o.dirty = false
	}
	clear(t.unflushed)
	t.unflushed, t.changes = t.unflushed[:0], 0
}
