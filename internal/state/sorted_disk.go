package state

// These methods move the rows of a [Sorted] between memory and the Disk.

// A pageLimit is the most that one scan reads, but for its last row.
type pageLimit struct{ rows, bytes int }

var (
	// Each key of a batch gets its first page, and most need only a few rows.
	firstPage = pageLimit{16, 4 << 10}
	fullPage  = pageLimit{chunkSize, 256 << 10}
)

// maxGrowth is how many bytes the long Sorteds of a store may load before the budget
// is next enforced. So a loop over more rows than memory holds does not keep them.
const maxGrowth = 2 << 20

// reads is what a store keeps of its scans, until [reads.forgetReads].
type reads[V any] struct {
	page   []entry[cell[V]] // scratch
	growth int64
	cursor *cursor[V] // may be nil
	served int        // the seeks that the last cursor answered
}

// A cursor is a copy of all the rows in a Range beyond a Sorted's edge, which a scan
// is passing through.
type cursor[V any] struct {
	of *Sorted[V]
	Range
	rows    list[cell[V]]
	deletes bool // the scan has deleted one
}

func (r *reads[V]) forgetReads() { r.growth, r.cursor = 0, nil }

func (o *Sorted[V]) write(s SortKey, v V) {
	if o.floor != nil && o.Order.compare(&s, o.floor) < 0 {
		o.setFloor(s)
	}
	o.put(&o.Order, s, func(dst []byte) ([]byte, error) { return o.Codec.Append(dst, v) })
}

func (o *Sorted[V]) writeThrough(s SortKey, v V) {
	o.write(s, v)
	if c := o.cursor; c != nil && c.of == o && c.reaches(&o.Order, s) {
		e, _ := c.rows.put(&o.Order, s)
		e.row.value = v
	}
}

func (o *Sorted[V]) deleteThrough(s SortKey) {
	o.delete(&o.Order, s)
	if c := o.cursor; c != nil && c.of == o {
		c.rows.delete(&o.Order, s)
		c.deletes = true
	}
}

func (t *sortedType[V]) decode(sp *space, value []byte) (v V) {
	sp.decodeValue(func() (err error) {
		v, err = t.Codec.Decode(value)
		return err
	})
	return v
}

// own returns a copy of s that outlives the row or the call that it is from.
func (o *Sorted[V]) own(s SortKey) SortKey {
	if o.Order.Key != nil {
		s.Key = o.Order.Key.Box(s.Key)
	}
	return s
}

func (o *Sorted[V]) setFloor(s SortKey) { o.floor = new(o.own(s)) }

// aboveFloor cuts off the part of r that has only tombstones, and reports whether
// the rest starts with the Disk's first row.
func (o *Sorted[V]) aboveFloor(r Range) (_ Range, fromFirst bool) {
	if o.floor != nil && (!r.Low.Set || o.Order.compare(&r.Low.SortKey, o.floor) < 0) {
		r.Low = At(*o.floor)
		return r, true
	}
	return r, !r.Low.Set
}

// readPage returns the first rows of a Range on the Disk, in scratch space that the
// caller clears, and whether there may be more.
func (o *Sorted[V]) readPage(r Range, limit pageLimit) (page []entry[cell[V]], more bool) {
	r, _ = o.aboveFloor(r)
	o.page = o.page[:0]
	o.scan(&o.Order, r, func(s SortKey, value []byte) bool {
		o.page = append(o.page, entry[cell[V]]{s, cell[V]{value: o.decode(&o.space, value), stored: true}})
		limit.bytes -= len(value)
		more = len(o.page) == limit.rows || limit.bytes <= 0
		return !more
	})
	return o.page, more
}

// mayGrow is false during a scan that deletes, which will not be back for those rows.
func (o *Sorted[V]) mayGrow() bool {
	c := o.cursor
	return o.size == 0 || o.growth < maxGrowth && (c == nil || c.of != o || !c.deletes)
}

// loadPage moves the edge a page outwards.
func (o *Sorted[V]) loadPage() {
	beyond, limit := o.edge, firstPage
	if beyond.Excluded = true; beyond.Set {
		limit = fullPage
	}
	page, more := o.readPage(from(beyond, o.tailBusy), limit)
	if o.partial = more; more {
		o.edge = At(o.own(page[len(page)-1].key))
	}
	room, before := o.rows.room, o.bytes()
	for i := range page {
		o.reweigh(&page[i])
	}
	o.rows.extend(page, o.tailBusy)
	if o.grew(len(page), room); beyond.Set {
		o.growth += o.bytes() - before
	}
	clear(page)
	o.closeCursor()
}

func (o *Sorted[V]) closeCursor() {
	if o.cursor != nil && o.cursor.of == o {
		o.cursor = nil
	}
}

// readCursor reads the rows from b on that are beyond the edge. It reads more of them
// the more of the last cursor's were used.
func (o *Sorted[V]) readCursor(b Bound, reverse bool) {
	b.SortKey = o.own(b.SortKey)
	c := &cursor[V]{of: o, Range: from(b, reverse)}
	r := c.Range
	if _, stop := r.ends(); reverse != o.tailBusy {
		*stop = Past(o.edge.SortKey)
	}
	page, more := o.readPage(r, pageLimit{min(2+2*o.served, fullPage.rows), fullPage.bytes})
	if _, stop := c.ends(); more {
		*stop = At(o.own(page[len(page)-1].key))
	}
	if _, fromFirst := o.aboveFloor(r); fromFirst && o.tailBusy && !reverse && len(page) > 0 {
		o.setFloor(page[0].key)
	}
	c.rows.extend(page, reverse)
	clear(page)
	o.cursor, o.served = c, 0
}

// seekCursor returns the first row from b on that is beyond the edge, or nil, if the
// cursor knows it.
func (o *Sorted[V]) seekCursor(b Bound, reverse bool) (e *entry[cell[V]], known bool) {
	c := o.cursor
	if c == nil || c.of != o || c.Reverse != reverse || !c.startsBy(&o.Order, b) {
		return nil, false
	}
	if e = c.rows.seek(&o.Order, b, reverse); e != nil {
		o.served++
	}
	_, stop := c.ends()
	return e, e != nil || !stop.Set
}

// trim moves the edge inwards until the store is down to so many bytes, or the Sorted
// to so many rows. It writes back the changed rows that it drops.
func (o *Sorted[V]) trim(bytes int64, rows int) {
	if o.size <= rows || o.bytes() <= bytes {
		return
	}
	if o.tailBusy && !o.partial && len(o.rows.chunks) > 1 {
		o.setFloor(o.rows.end(false).key)
	}
	for o.size > rows && o.bytes() > bytes {
		var c, i int
		if !o.tailBusy {
			c = len(o.rows.chunks) - 1
			i = len(o.rows.chunks[c].entries) - 1
		}
		if e := o.rows.at(c, i); e.row.dirty {
			o.write(e.key, e.row.value)
		}
		o.forget(c, i)
	}
	o.partial, o.edge = true, Bound{}
	if e := o.rows.end(!o.tailBusy); e != nil {
		o.edge = At(o.own(e.key))
	}
}
