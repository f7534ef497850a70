package lsm

import (
	"bytes"
	"iter"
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
	lines := d.linesOf(key, h)
	if r := d.mem.find(key, h); r != nil || d.mem.dropped.covers(key) {
		return r
	}
	for _, mem := range d.frozen {
		if r := mem.find(key, h); r != nil || mem.dropped.covers(key) {
			return r
		}
	}
	for i, r := range d.runs {
		if lines[i].mayHave(h) {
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

// linesOf returns the line of each run's filter for a group. It loads them together, so
// that their cache misses overlap.
func (d *DB) linesOf(group []byte, h uint64) []*line {
	lines := d.lines[:0]
	for _, r := range d.runs {
		lines = append(lines, r.lineOf(group, h))
	}
	for _, l := range lines {
		d.touched += l[0]
	}
	d.lines = lines
	return lines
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
	var lines []*line
	if group != nil {
		lines = d.linesOf(group, h)
	}
	for i, r := range d.runs {
		if group == nil || lines[i].mayHave(h) {
			c := d.cursorOf(r)
			c.from, c.to = from, to
			m.add(c, r.dropped)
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
		r.cursor.misses = &d.misses
	}
	return r.cursor
}

// Prefetch says which groups are about to be read. While reads are waiting for the
// disk, it starts them all, since a disk does many at once several times faster.
func (d *DB) Prefetch(groups iter.Seq[[]byte]) {
	if !d.misses.common() {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for group := range groups {
		h := hashOf(group)
		for i, l := range d.linesOf(group, h) {
			if l.mayHave(h) {
				d.cursorOf(d.runs[i]).willNeed(group)
			}
		}
	}
}

// pageCacheMisses counts the reads that have had to wait for the disk.
type pageCacheMisses struct {
	reads, cold int
	batches     int // for which they are still taken to be common
}

func (m *pageCacheMisses) common() bool {
	const (
		minReads = 64
		// A wait costs as much as starting so many reads early.
		waitCost = 64
		// Prefetching hides most of the misses that call for it.
		lasting = 64
	)
	if m.reads >= minReads {
		if m.cold*waitCost >= m.reads {
			m.batches = lasting
		}
		m.reads, m.cold = 0, 0
	}
	m.batches = max(m.batches-1, 0)
	return m.batches > 0
}
