package lsm

import (
	"bytes"
	"encoding/binary"
	"slices"
	"sort"
)

// A memtable is the latest writes. It has no pointers to its rows, so they cost the
// garbage collector nothing.
type memtable struct {
	limit   int
	arena   []byte    // for each row its key, its tag, the length of its value and the value
	chunks  [][]entry // in the order of the keys; none is empty
	free    [][]entry
	filter  filter
	dropped prefixSet

	droppedBytes int
	growth       int64     // as in a summary
	snapshot     *Snapshot // that ends with it
	own          memCursor // for lookups and scans
}

// An entry is where a key lies in the arena.
type entry struct{ start, end uint32 }

const (
	chunkEntries = 128
	chunkBytes   = 8 * chunkEntries
	filterShare  = 32 // of a memtable, which is about ten bits for the smallest rows
)

func newMemtable(limit int) *memtable { return &memtable{limit: limit} }

func (m *memtable) bytes() int { return len(m.arena) + len(m.chunks)*chunkBytes + m.droppedBytes }

func (m *memtable) reset() {
	clear(m.filter)
	if cap(m.arena) > 2*m.limit { // It has held a huge row.
		m.arena = nil
	}
	*m = memtable{limit: m.limit, arena: m.arena[:0], chunks: m.chunks[:0], free: append(m.free, m.chunks...), filter: m.filter}
}

func (m *memtable) key(e entry) []byte { return m.arena[e.start:e.end] }

func (m *memtable) decode(e entry, r *row) {
	tag, n := binary.Uvarint(m.arena[e.end:])
	rest := m.arena[int(e.end)+n:]
	size, n := binary.Uvarint(rest)
	r.key, r.value = m.key(e), rest[n:][:size]
	r.setTag(tag)
}

// search returns the place of the first key from key on. Past the last key,
// that is the end of the last chunk.
func (m *memtable) search(key []byte) (chunk, i int) {
	if len(m.chunks) == 0 {
		return 0, 0
	}
	chunk = sort.Search(len(m.chunks)-1, func(c int) bool {
		return bytes.Compare(m.key(m.chunks[c][len(m.chunks[c])-1]), key) >= 0
	})
	entries := m.chunks[chunk]
	return chunk, sort.Search(len(entries), func(i int) bool { return bytes.Compare(m.key(entries[i]), key) >= 0 })
}

func (m *memtable) has(chunk, i int, key []byte) bool {
	return chunk < len(m.chunks) && i < len(m.chunks[chunk]) && bytes.Equal(m.key(m.chunks[chunk][i]), key)
}

func (m *memtable) mayHave(h uint64) bool { return len(m.chunks) > 0 && m.filter.mayHave(h) }

// find returns the row of a key whose hash is h, or nil.
func (m *memtable) find(key []byte, h uint64) *row {
	if !m.mayHave(h) {
		return nil
	}
	chunk, i := m.search(key)
	if !m.has(chunk, i, key) {
		return nil
	}
	m.decode(m.chunks[chunk][i], &m.own.row)
	return &m.own.row
}

func (m *memtable) put(r *row) {
	chunk, i := m.search(r.key)
	if !m.has(chunk, i, r.key) {
		m.growth += r.growth()
		m.insert(chunk, i, m.store(r))
		m.filter.add(hashOf(r.key[:r.group]))
		return
	}
	old := &m.own.row
	if m.decode(m.chunks[chunk][i], old); old.deleted == r.deleted && len(old.value) == len(r.value) {
		copy(old.value, r.value)
		return
	}
	if old.deleted != r.deleted {
		m.growth += r.growth()
	}
	m.chunks[chunk][i] = m.store(r)
}

func (m *memtable) store(r *row) entry {
	if m.filter == nil {
		m.filter = make(filter, m.limit/filterShare/lineBytes*lineBytes)
	}
	if size := len(m.arena) + len(r.key) + len(r.value) + 2*binary.MaxVarintLen32; size > cap(m.arena) {
		m.arena = append(make([]byte, 0, max(size, min(4*size, m.limit))), m.arena...)
	}
	e := entry{uint32(len(m.arena)), uint32(len(m.arena) + len(r.key))}
	m.arena = binary.AppendUvarint(append(m.arena, r.key...), r.tag())
	m.arena = append(binary.AppendUvarint(m.arena, uint64(len(r.value))), r.value...)
	return e
}

func (m *memtable) insert(chunk, i int, e entry) {
	if len(m.chunks) == 0 {
		m.chunks = append(m.chunks, m.newChunk())
	}
	entries := slices.Insert(m.chunks[chunk], i, e)
	if m.chunks[chunk] = entries; len(entries) == chunkEntries {
		const half = chunkEntries / 2
		m.chunks[chunk] = entries[:half]
		m.chunks = slices.Insert(m.chunks, chunk+1, append(m.newChunk(), entries[half:]...))
	}
}

func (m *memtable) newChunk() []entry {
	last := len(m.free) - 1
	if last < 0 {
		return make([]entry, 0, chunkEntries)
	}
	chunk := m.free[last]
	m.free = m.free[:last]
	return chunk[:0]
}

// deletePrefix takes its own rows out at once, so that dropped concerns only older ones.
func (m *memtable) deletePrefix(prefix []byte) {
	const overhead = 32
	m.dropped.add(bytes.Clone(prefix))
	m.droppedBytes += len(prefix) + overhead
	for chunk, i := m.search(prefix); chunk < len(m.chunks); i = 0 {
		entries := m.chunks[chunk]
		end := i + sort.Search(len(entries)-i, func(n int) bool { return !bytes.HasPrefix(m.key(entries[i+n]), prefix) })
		if m.chunks[chunk] = slices.Delete(entries, i, end); end-i == len(entries) {
			m.chunks, m.free = slices.Delete(m.chunks, chunk, chunk+1), append(m.free, entries)
		} else if chunk++; end < len(entries) {
			return
		}
	}
}

// A memCursor is the [iterator] of a memtable.
type memCursor struct {
	m        *memtable
	chunk, i int
	row      row
}

func (m *memtable) cursor() *memCursor { return &memCursor{m: m} }

func (m *memtable) ownCursor() *memCursor {
	m.own.m = m
	return &m.own
}

func (c *memCursor) seek(key []byte, reverse bool) (*row, error) {
	if reverse && key == nil {
		c.chunk, c.i = len(c.m.chunks), 0
	} else if c.chunk, c.i = c.m.search(key); !reverse {
		c.i--
	}
	return c.step(reverse)
}

func (c *memCursor) step(reverse bool) (*row, error) {
	chunks := c.m.chunks
	if reverse {
		if c.i--; c.i < 0 {
			if c.chunk--; c.chunk < 0 {
				return nil, nil
			}
			c.i = len(chunks[c.chunk]) - 1
		}
	} else if c.i++; len(chunks) == 0 || c.i == len(chunks[c.chunk]) {
		if c.chunk, c.i = c.chunk+1, 0; c.chunk >= len(chunks) {
			return nil, nil
		}
	}
	c.m.decode(chunks[c.chunk][c.i], &c.row)
	return &c.row, nil
}
