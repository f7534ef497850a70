package lsm

import (
	"bytes"
	"slices"
)

// A cursor is the [iterator] of a run.
type cursor struct {
	run *run
	// misses is nil in the background, which has no lock and so leaves pinned pages alone.
	misses *pageCacheMisses
	err    error

	partition int // whose index it has, or -1
	index     block
	indexData []byte
	entry     int // of the index

	at   extent // of data
	data block
	i    int
	row  row

	// from and to, unless nil, are the range being scanned. The cursor ends rather than
	// read a block that the index shows to be outside it.
	from, to []byte

	// window is the bytes of the file from an offset. It grows while blocks are read in order.
	window          []byte
	windowAt        int64
	ahead, maxAhead int
}

func (d *DB) newCursor(r *run) *cursor {
	return &cursor{run: r, partition: -1, maxAhead: d.bufferBytes()}
}

func (c *cursor) loadIndex(partition int) bool {
	if partition == c.partition {
		return true
	}
	var data []byte
	p := &c.run.partitions[partition].index
	if c.misses != nil {
		data = p.pinned
	}
	if c.partition = -1; data == nil {
		c.indexData = slices.Grow(c.indexData[:0], p.size)[:p.size]
		if c.read(c.indexData, p.offset); c.err == nil {
			data, c.err = verify(c.indexData, p.extent)
		}
	}
	if c.err == nil {
		c.partition, c.index = partition, parseBlock(data)
	}
	return c.err == nil
}

func (c *cursor) read(p []byte, offset int64) {
	if c.misses != nil {
		c.misses.reads++
		if done, cold := c.run.ReadCached(p, offset); done {
			c.run.counters.Read.Add(int64(len(p)))
			return
		} else if cold {
			c.misses.cold++
		}
	}
	c.err = c.run.read(p, offset)
}

func (c *cursor) blockExtent() extent {
	_, _, value := c.index.at(c.entry)
	at, _ := parseExtent(value)
	return at
}

// compareSeparator compares key with what the index has for the present entry: a key
// that is above those of the blocks before it, and not above any of its own.
func (c *cursor) compareSeparator(key []byte) int {
	suffix, _, _ := c.index.at(c.entry)
	shared := min(len(c.index.prefix), len(key))
	if order := bytes.Compare(c.index.prefix, key[:shared]); order != 0 {
		return order
	}
	return bytes.Compare(suffix, key[shared:])
}

// loadBlock reads the block of the index's entry.
func (c *cursor) loadBlock() bool {
	at := c.blockExtent()
	if at == c.at {
		c.run.counters.BlockHits.Add(1)
		return true
	}
	if at.offset < c.windowAt || at.offset+int64(at.size) > c.windowAt+int64(len(c.window)) {
		size := int(min(int64(max(at.size, c.ahead)), c.run.Size-at.offset))
		c.window, c.windowAt = slices.Grow(c.window[:0], size)[:size], at.offset
		if c.read(c.window, at.offset); c.misses != nil {
			c.run.counters.BlockMisses.Add(1)
		}
	}
	var data []byte
	if c.err == nil {
		data, c.err = verify(c.window[at.offset-c.windowAt:][:at.size], at)
	}
	if c.err == nil {
		c.at, c.data = at, parseBlock(data)
	}
	return c.err == nil
}

// locate finds the entry of the block that key belongs in. It returns false
// if key is past the last row.
func (c *cursor) locate(key []byte) bool {
	guess := max(c.partition, 0)
	if c.misses != nil {
		guess = c.run.recent
	}
	p := c.run.partitionOf(key, guess)
	if c.ahead = 0; c.err != nil || p == len(c.run.partitions) || !c.loadIndex(p) {
		return false
	}
	entry, found := c.index.search(key)
	if c.entry = entry; !found {
		c.entry = max(entry-1, 0)
	}
	return true
}

// find goes to the row of key, if the run has one.
func (c *cursor) find(key []byte) (found bool) {
	if c.locate(key) && c.loadBlock() {
		if c.i, found = c.data.search(key); found {
			c.data.decode(c.i, &c.row)
		}
	}
	return found
}

func (c *cursor) willNeed(key []byte) {
	if c.locate(key) {
		at := c.blockExtent()
		c.run.WillNeed(at.offset, int64(at.size))
	}
}

func (c *cursor) seek(key []byte, reverse bool) (*row, error) {
	last := len(c.run.partitions) - 1
	switch {
	case (key != nil || !reverse) && c.locate(key):
		if reverse && c.compareSeparator(key) >= 0 {
			c.i = 0 // The block has no row before key.
		} else if c.loadBlock() {
			if c.i, _ = c.data.search(key); !reverse {
				c.i--
			}
		}
	case !reverse || last < 0 || c.err != nil:
		return nil, c.err
	case c.loadIndex(last):
		if c.entry = c.index.len() - 1; c.loadBlock() {
			c.i = c.data.len()
		}
	}
	if c.err != nil {
		return nil, c.err
	}
	return c.step(reverse)
}

func (c *cursor) step(reverse bool) (*row, error) {
	if reverse {
		if c.i--; c.i < 0 && !c.previousBlock() {
			return nil, c.err
		}
	} else if c.i++; c.i == c.data.len() && !c.nextBlock() {
		return nil, c.err
	}
	c.data.decode(c.i, &c.row)
	return &c.row, nil
}

func (c *cursor) nextBlock() bool {
	if c.entry++; c.entry == c.index.len() {
		if c.partition+1 == len(c.run.partitions) || !c.loadIndex(c.partition+1) {
			return false
		}
		c.entry = 0
	}
	if c.to != nil && c.compareSeparator(c.to) >= 0 {
		return false
	}
	c.i, c.ahead = 0, min(c.ahead+blockBytes, c.maxAhead)
	return c.loadBlock()
}

func (c *cursor) previousBlock() bool {
	if c.from != nil && c.compareSeparator(c.from) <= 0 {
		return false
	}
	if c.entry--; c.entry < 0 {
		if c.partition == 0 || !c.loadIndex(c.partition-1) {
			return false
		}
		c.entry = c.index.len() - 1
	}
	if !c.loadBlock() {
		return false
	}
	c.i = c.data.len() - 1
	return true
}

// bytesUnder returns about the size of the rows with a prefix, which is 0 only if there are none.
func (c *cursor) bytesUnder(prefix []byte) int64 {
	if r, _ := c.seek(prefix, false); r == nil || !bytes.HasPrefix(r.key, prefix) {
		return 0
	}
	start := c.at.offset + int64(c.data.offset(c.i))
	if r, _ := c.seek(successor(prefix), true); r == nil {
		return 0
	}
	return max(c.at.offset+int64(c.data.offset(c.i))-start, 0) + int64(len(c.row.key)+len(c.row.value)+rowOverhead)
}
