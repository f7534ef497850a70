package lsm

import (
	"bytes"
	"iter"
	"time"
)

// Get calls found with the value of a key that is its own group, if it has one.
// found must not use the DB, or keep the value.
func (d *DB) Get(key []byte, found func(value []byte)) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.err() == nil {
		if r := d.find(key); r != nil && !r.deleted {
			found(r.value)
		}
	}
	return d.err()
}

// find returns the newest row of a key, or nil.
func (d *DB) find(key []byte) *row {
	h := hashOf(key)
	if r := d.mem.find(key, h); r != nil || d.mem.dropped.covers(key) {
		return r
	}
	for _, mem := range d.frozen {
		if r := mem.find(key, h); r != nil || mem.dropped.covers(key) {
			return r
		}
	}
	for _, r := range d.runs {
		if r.mayHave(key, h) {
			c := d.cursorOf(r)
			if c.find(key) {
				return &c.row
			}
			if d.fail(c.err); c.err != nil {
				return nil
			}
		}
		if r.dropped.covers(key) {
			return nil
		}
	}
	return nil
}

// Scan visits the keys in [from, to) until yield returns false. A nil to is no limit.
// If group is not nil, all those keys are of that group. yield must not use the DB,
// or keep its arguments.
func (d *DB) Scan(group, from, to []byte, reverse bool, yield func(key, value []byte) bool) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := d.err(); err != nil || to != nil && bytes.Compare(from, to) >= 0 {
		return err
	}
	m, h := &d.merger, hashOf(group)
	defer m.reset()
	addMemtable := func(mem *memtable) {
		if group == nil || mem.mayHave(h) {
			m.add(mem.ownCursor(), mem.dropped)
		} else {
			m.add(nil, mem.dropped)
		}
	}
	addMemtable(d.mem)
	for _, mem := range d.frozen {
		addMemtable(mem)
	}
	for _, r := range d.runs {
		if group == nil || r.mayHave(group, h) {
			m.add(d.cursorOf(r), r.dropped)
		} else {
			m.add(nil, r.dropped)
		}
	}
	d.fail(m.each(from, to, reverse, func(r *row) bool { return r.deleted || yield(r.key, r.value) }))
	return d.err()
}

// cursorOf returns the cursor with which lookups and scans read a run. It stays where
// the last one left it, so keys that come in order share their reads.
func (d *DB) cursorOf(r *run) *cursor {
	if r.cursor == nil || cap(r.cursor.window) > 2*d.bufferBytes() { // It has met a huge row.
		r.cursor = d.newCursor(r)
		r.cursor.latency = &d.latency
	}
	return r.cursor
}

// Prefetch says which groups are about to be read. While reads are waiting for the
// disk, it starts them all, since a disk does many at once several times faster.
func (d *DB) Prefetch(groups iter.Seq[[]byte]) {
	if !d.latency.isHigh() {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	began := time.Now()
	for group := range groups {
		h := hashOf(group)
		for _, r := range d.runs {
			if r.mayHave(group, h) {
				d.cursorOf(r).willNeed(group)
			}
		}
	}
	d.latency.spent += time.Since(began)
}

// latency tells from their time whether reads come from the page cache.
type latency struct {
	spent time.Duration
	reads int
	high  int // for how many more batches
}

const (
	cachedRead   = 10 * time.Microsecond // at the very most
	minReads     = 64                    // to judge by
	stickBatches = 32                    // because prefetching hides what calls for it
)

func (l *latency) isHigh() bool {
	if l.reads >= minReads {
		if l.spent > time.Duration(l.reads)*cachedRead {
			l.high = stickBatches
		}
		l.spent, l.reads = 0, 0
	}
	l.high = max(l.high-1, 0)
	return l.high > 0
}
