package state

import (
	"iter"
	"unsafe"

	"github.com/millrace-streams/millrace/internal/typeinfo"
)

// pageRows is how many rows a Sorted reads from the Disk at a time.
const pageRows = 64

// A Sorted is rows in the order of their keys: a [Queue], or one key's share of
// a [Series]. Every operation costs the logarithm of its length.
//
// On a Disk, memory holds one unbroken run of the rows, from the busy end (a
// queue's head, a series' tail) to an edge. A read beyond the edge moves it a
// page further, so a Sorted in use comes into memory; writes beyond it go straight through.
type Sorted[S comparable, V any] struct {
	space
	*sortedType[S, V]
	rows list[S, cell[V]]
	size int

	partial bool     // the Disk may hold rows beyond the edge
	edge    Bound[S] // the last key covered, if any is
	dirty   bool     // listed in sortedType.unflushed
	used    bool     // since the last eviction
}

type cell[V any] struct {
	value         V
	dirty, stored bool
}

// sortedType is what all the Sorteds of one store share.
type sortedType[S comparable, V any] struct {
	Schema[S, V]
	tailBusy  bool
	total     int // rows in memory
	changes   int
	unflushed []*Sorted[S, V]
	emptied   func(*Sorted[S, V])

	keySize   func(*S) int
	valueSize func(*V) int
	heap      sizeEstimate
}

func newSortedType[S comparable, V any](schema Schema[S, V], tailBusy bool) *sortedType[S, V] {
	return &sortedType[S, V]{Schema: schema, tailBusy: tailBusy, keySize: typeinfo.Sizer[S](), valueSize: typeinfo.Sizer[V]()}
}

// covers reports whether memory has the whole truth about key s.
func (o *Sorted[S, V]) covers(s S) bool {
	if !o.partial || !o.edge.Set {
		return !o.partial
	}
	c := o.Order.Compare(s, o.edge.Key)
	return c == 0 || (c > 0) == o.tailBusy
}

// Put sets the row of s.
func (o *Sorted[S, V]) Put(s S, v V) {
	if !o.covers(s) {
		put(&o.space, &o.Schema, s, nil, v)
		return
	}
	c := o.cell(s)
	c.value = v
	o.mark(c)
}

func (o *Sorted[S, V]) cell(s S) *cell[V] {
	e, added := o.rows.put(o.Order.Compare, s)
	if added {
		o.size++
		o.total++
	}
	return &e.row
}

func (o *Sorted[S, V]) mark(c *cell[V]) bool {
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
func (o *Sorted[S, V]) Delete(s S) {
	if !o.covers(s) || o.forget(s).stored {
		o.delete(keyOf(&o.space, &o.Order, s))
	}
}

func (o *Sorted[S, V]) forget(s S) cell[V] {
	c, found := o.rows.delete(o.Order.Compare, s)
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
func (o *Sorted[S, V]) Get(s S) (v V, ok bool) {
	if k, v, ok := o.Seek(At(s), o.tailBusy); ok && k == s {
		return v, true
	}
	return v, false
}

// First returns the row with the lowest key.
func (o *Sorted[S, V]) First() (S, V, bool) { return o.Seek(Bound[S]{}, false) }

// Last returns the row with the highest key.
func (o *Sorted[S, V]) Last() (S, V, bool) { return o.Seek(Bound[S]{}, true) }

// EditLast returns a series' last row to be changed in place, until the Sorted is
// next used, if that row is in memory. It is written back, changed or not.
func (o *Sorted[S, V]) EditLast() *V {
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

// Scan visits the rows of a Range. The loop may change the Sorted, and sees its
// own changes.
func (o *Sorted[S, V]) Scan(r Range[S]) iter.Seq2[S, V] { return walk(r, o.Order.Compare, o.Seek) }

// Seek returns the first row from b on.
func (o *Sorted[S, V]) Seek(b Bound[S], reverse bool) (s S, v V, ok bool) {
	outward := reverse == o.tailBusy
	for warmed := false; ; warmed = true {
		if !o.partial || b.Set && o.covers(b.Key) || !b.Set && outward {
			if e := o.rows.seek(o.Order.Compare, b, reverse); e != nil {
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

func (o *Sorted[S, V]) seekDisk(b Bound[S], reverse bool) (s S, v V, ok bool) {
	// The Disk answers for the rows beyond the edge. If it has none there, the
	// answer is the nearest row on this side, so nothing has to be flushed.
	r, inward := from(b, reverse), reverse != o.tailBusy
	if _, stop := r.ends(); inward {
		*stop = Past(o.edge.Key)
	}
	scan(&o.space, &o.Order, r, func(k S, value []byte) bool {
		s, v, ok = k, decodeValue(&o.space, o.Codec, value), true
		return false
	})
	if !ok && inward {
		return o.Seek(At(o.edge.Key), reverse)
	}
	return s, v, ok
}

// loadPage reads the next page beyond the edge.
func (o *Sorted[S, V]) loadPage() {
	beyond, n := o.edge, 0
	beyond.Excluded = true
	scan(&o.space, &o.Order, from(beyond, o.tailBusy), func(s S, value []byte) bool {
		o.loadRow(s, value)
		o.edge = At(s)
		n++
		return n < pageRows
	})
	o.partial = n == pageRows
}

func (o *Sorted[S, V]) loadRow(s S, value []byte) {
	v := decodeValue(&o.space, o.Codec, value)
	*o.cell(s) = cell[V]{value: v, stored: true}
}

func (o *Sorted[S, V]) load(key, value []byte) {
	s, _ := decodeKey(&o.space, &o.Order, key)
	o.loadRow(s, value)
}

func (o *Sorted[S, V]) unload(key []byte) {
	s, _ := decodeKey(&o.space, &o.Order, key)
	o.forget(s)
}

// sample adds one of o's rows to the estimate of their size.
func (o *Sorted[S, V]) sample() {
	if n := len(o.rows.chunks); n > 0 {
		chunk := o.rows.chunks[o.heap.pick(n)]
		e := &chunk[o.heap.samples%len(chunk)]
		o.heap.add(sizeOf(o.keySize, &e.key) + sizeOf(o.valueSize, &e.row.value))
	}
}

func (t *sortedType[S, V]) bytes() int64 {
	// Chunks are two thirds full on average.
	return int64(t.total)*int64(unsafe.Sizeof(entry[S, cell[V]]{}))*3/2 + t.heap.total(t.total)
}

func (t *sortedType[S, V]) changed() int { return t.changes }

func (t *sortedType[S, V]) flush() {
	for _, o := range t.unflushed {
		for e := range o.rows.all() {
			if c := &e.row; c.dirty {
				put(&o.space, &t.Schema, e.key, nil, c.value)
				c.dirty, c.stored = false, true
			}
		}
		o.dirty = false
	}
	clear(t.unflushed)
	t.unflushed, t.changes = t.unflushed[:0], 0
}
