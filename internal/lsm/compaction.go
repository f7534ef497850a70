package lsm

import (
	"slices"
	"sync/atomic"
)

// minMerge is the fewest runs of like size that are merged. More would write and
// upload each row fewer times, and give lookups and scans more runs to visit.
const minMerge = 5

// pick returns the runs, among those not being merged, that are worth merging.
func pick(runs []*run) []*run {
	idle := runs
	if busy := slices.IndexFunc(runs, func(r *run) bool { return r.merging }); busy >= 0 {
		idle = runs[:busy]
	} else if len(runs) > 1 && mayBeHalfGarbage(runs) {
		return runs
	}
	size := func(r *run) int64 { return max(r.Size, blockBytes) }
	for first, r := range idle {
		end, total := first+1, size(r)
		for ; end < len(idle) && size(idle[end]) <= max(total, 2*size(r)); end++ {
			total += size(idle[end])
		}
		if end-first >= minMerge {
			return idle[first:end]
		}
	}
	return nil
}

// mayBeHalfGarbage reports whether the newer runs may have overwritten all of the oldest,
// or deleted half of it. Only a merge of them all frees that space.
func mayBeHalfGarbage(runs []*run) bool {
	oldest := runs[len(runs)-1]
	var garbage, growth int64
	for _, r := range runs[:len(runs)-1] {
		garbage += r.Size + 2*r.hiddenBytes
		growth += r.growth
	}
	return garbage >= oldest.Size || -2*growth >= oldest.rows
}

// compact starts a compaction if one is due. Small ones go on beside a large one,
// which may take minutes. The lock must be held.
func (d *DB) compact() {
	inputs := pick(d.runs)
	if inputs == nil || d.err() != nil {
		return
	}
	var m merger
	var growth int64
	for _, r := range inputs {
		r.merging, growth = true, growth+r.growth
		m.add(d.newCursor(r), r.dropped)
	}
	older := acquire(d.runs[slices.Index(d.runs, inputs[0])+len(inputs):])
	d.compactions++
	d.background.Go(func() {
		merged := d.writeRun(&m, older, growth, &d.cfg.Counters.Compacted)
		release(older)

		d.mu.Lock()
		at := slices.Index(d.runs, inputs[0])
		d.runs = slices.Concat(d.runs[:at], merged, d.runs[at+len(inputs):])
		d.compactions--
		d.compact()
		d.changed.Broadcast()
		d.mu.Unlock()
		release(inputs)
		d.pin()
	})
}

// writeRun returns the run, if one is needed, that does to the older runs what m's sources do.
// After a failure it returns none, and the DB is not read again.
func (d *DB) writeRun(m *merger, older []*run, growth int64, written *atomic.Int64) []*run {
	w := &writer{create: d.cfg.Create, bufferBytes: d.bufferBytes(), blockBytes: d.blockBytes(), summary: summary{growth: growth}}
	d.fail(d.keepDropped(m, older, &w.summary))
	d.fail(m.each(nil, nil, false, func(r *row) bool {
		if !r.deleted || len(older) > 0 {
			w.add(r)
		}
		return w.err == nil && d.err() == nil
	}))
	f, err := w.finish()
	if d.fail(err); f.File == nil {
		return nil
	}
	r, err := openRun(f, d.cfg.Counters)
	if d.fail(err); err != nil {
		return nil
	}
	written.Add(f.Size)
	return []*run{r}
}

// keepDropped gives s the deleted prefixes of m's sources that still hide older rows.
func (d *DB) keepDropped(m *merger, older []*run, s *summary) error {
	var all prefixSet
	for _, source := range m.sources {
		for _, prefix := range source.dropped {
			all.add(prefix)
		}
	}
	if len(all) == 0 {
		return nil
	}
	for _, r := range older {
		c := d.newCursor(r)
		for _, prefix := range all {
			if size := c.bytesUnder(prefix); size > 0 {
				s.dropped.add(prefix)
				s.hiddenBytes += size
			}
		}
		if c.err != nil {
			return c.err
		}
	}
	return nil
}

// bufferBytes is the size of a sequential read or write.
func (d *DB) bufferBytes() int { return min(max(d.cfg.MemoryBytes/128, 2*blockBytes), 256<<10) }

// blockBytes is the size of new blocks. A smaller one is quicker to read, and needs a larger
// index. So it is as small as keeps the indexes of all the runs to about a sixth of the memory.
func (d *DB) blockBytes() int {
	const entryBytes, share = 16, 6
	d.mu.Lock()
	defer d.mu.Unlock()
	var size int64
	for _, r := range d.runs {
		size += r.Size
	}
	return int(min(max(size*entryBytes*share/int64(d.cfg.MemoryBytes+1), blockBytes/4), blockBytes))
}
