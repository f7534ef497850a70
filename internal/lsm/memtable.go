package lsm

import (
	"bytes"
	"cmp"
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
	firsts  []entry   // for each chunk, a key above the last chunk's and not above its own
	free    [][]entry
	filter  filter
	dropped prefixSet

	droppedBytes int
	growth       int64     // as in a summary
	snapshot     *Snapshot // that ends with it
	own          memCursor // for lookups and scans
}

// An entry is where a key lies in the arena.
type entry struct {
	head       uint64 // see headOf
	start, end uint32
}

// headOf returns the first bytes of a key. They settle most comparisons, and spare those a cache miss.
func headOf(key []byte) uint64 {
	var head [8]byte
	copy(head[:], key)
	return binary.BigEndian.Uint64(head[:])
}

const (
	chunkEntries = 64
	chunkBytes   = 16 * chunkEntries
	filterShare  = 32 // of a memtable, which is about ten bits for the smallest rows
)

func newMemtable(limit int) *memtable { return &memtable{limit: limit} }

func (m *memtable) bytes() int { return len(m.arena) + len(m.chunks)*chunkBytes + m.droppedBytes }

func (m *memtable) reset() {
	clear(m.filter)
	if cap(m.arena) > 2*m.limit { // It has held a huge row.
		m.arena = nil
	}
	*m = memtable{limit: m.limit, arena: m.arena[:0], chunks: m.chunks[:0], firsts: m.firsts[:0], free: append(m.free, m.chunks...), filter: m.filter}
}

func (m *memtable) key(e entry) []byte { return m.arena[e.start:e.end] }

func (m *memtable) decode(e entry, r *row) {
	tag, n := binary.Uvarint(m.arena[e.end:])
	rest := m.arena[int(e.end)+n:]
	size, n := binary.Uvarint(rest)
	r.key, r.value = m.key(e), rest[n:][:size]
	r.setTag(tag)
}

// search returns the place of the first key from key on, which may be the end of a chunk.
func (m *memtable) search(key []byte) (chunk, i int, found bool) {
	if len(m.chunks) == 0 {
		return 0, 0, false
	}
	head := headOf(key)
	if chunk, found = m.searchIn(m.firsts[1:], key, head); found {
		chunk++
	}
	i, found = m.searchIn(m.chunks[chunk], key, head)
	return chunk, i, found
}

func (m *memtable) searchIn(entries []entry, key []byte, head uint64) (i int, found bool) {
	for end := len(entries); i < end; {
		middle := (i + end) / 2
		c := cmp.Compare(entries[middle].head, head)
		if c == 0 {
			if c = bytes.Compare(m.key(entries[middle]), key); c == 0 {
				return middle, true
			}
		}
		if c < 0 {
			i = middle + 1
		} else {
			end = middle
		}
	}
	return i, false
}

func (m *memtable) mayHave(h uint64) bool { return len(m.chunks) > 0 && m.filter.line(h).mayHave(h) }

// find returns the row of a key whose hash is h, or nil.
func (m *memtable) find(key []byte, h uint64) *row {
	if !m.mayHave(h) {
		return nil
	}
	chunk, i, found := m.search(key)
	if !found {
		return nil
	}
	m.decode(m.chunks[chunk][i], &m.own.row)
	return &m.own.row
}

func (m *memtable) put(r *row) {
	chunk, i, found := m.search(r.key)
	if !found {
		m.growth += r.growth()
		m.insert(chunk, i, m.store(r))
		h := hashOf(r.key[:r.group])
		m.filter.line(h).add(h)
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
	e := entry{headOf(r.key), uint32(len(m.arena)), uint32(len(m.arena) + len(r.key))}
	m.arena = binary.AppendUvarint(append(m.arena, r.key...), r.tag())
	m.arena = append(binary.AppendUvarint(m.arena, uint64(len(r.value))), r.value...)
	return e
}

func (m *memtable) insert(chunk, i int, e entry) {
	if len(m.chunks) == 0 {
		m.chunks, m.firsts = append(m.chunks, m.newChunk()), append(m.firsts, e)
	}
	entries := slices.Insert(m.chunks[chunk], i, e)
	if m.chunks[chunk] = entries; len(entries) == chunkEntries {
		const half = chunkEntries / 2
		m.chunks[chunk] = entries[:half]
		m.chunks = slices.Insert(m.chunks, chunk+1, append(m.newChunk(), entries[half:]...))
		m.firsts = slices.Insert(m.firsts, chunk+1, entries[half])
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
	for chunk, i, _ := m.search(prefix); chunk < len(m.chunks); i = 0 {
		entries := m.chunks[chunk]
		end := i + sort.Search(len(entries)-i, func(n int) bool { return !bytes.HasPrefix(m.key(entries[i+n]), prefix) })
		if m.chunks[chunk] = slices.Delete(entries, i, end); end-i == len(entries) {
			m.chunks, m.free = slices.Delete(m.chunks, chunk, chunk+1), append(m.free, entries)
			m.firsts = slices.Delete(m.firsts, chunk, chunk+1)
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
	} else if c.chunk, c.i, _ = c.m.search(key); !reverse {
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
