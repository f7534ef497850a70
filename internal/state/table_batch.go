package state

import (
	"slices"

	"github.com/millrace-streams/millrace/internal/types"
)

const (
	manyEntries = 1 << 14 // Fewer stay in the processor's cache, where fetching ahead gains nothing.
	fewKeys     = 8       // Fewer have too few misses to overlap.
	locateSize  = 128
)

// FindAll returns the index of each selected key's entry, or -1. The result is valid
// until the next call, on any Table of the same store.
//
// A lookup is two loads from memory, the second waiting for the first. Here the loads
// of different keys do not wait for each other, so their cache misses overlap.
func (t *Table) FindAll(keys types.Column, rows types.Selection) []int32 {
	t.found = slices.Grow(t.found[:0], len(rows))[:len(rows)]
	if len(rows) == 1 {
		t.found[0], _ = t.Find(keys.At(rows[0]))
		return t.found
	}
	for done := 0; done < len(rows); done += locateSize {
		chunk := rows[done:min(done+locateSize, len(rows))]
		hashes, found := t.hashes[:len(chunk)], t.found[done:][:len(chunk)]
		t.key.Hashes(hashes, keys, chunk)
		if t.len >= manyEntries {
			t.touched += t.slots.touch(hashes)
		}
		if t.slots.guessAll(hashes, found); t.len >= manyEntries {
			t.touch(found)
		}
		t.confirm(keys, chunk, found)
	}
	return t.found
}

// touch brings entries into the processor's cache.
func (t *Table) touch(found []int32) {
	touched, entries, dirty := t.touched, t.entries, t.dirtyBits.words
	last := entries.Offset(t.entry.Size - 1)
	for _, i := range found {
		i = max(i, 0)
		touched += *types.As[byte](entries.At(i)) + *types.As[byte](last.At(i)) + byte(dirty[i>>6])
	}
	t.touched = touched + t.key.Touch(t.keys, found)
}

// confirm looks further for the keys whose guesses only have the same hash.
func (t *Table) confirm(keys types.Column, rows types.Selection, found []int32) {
	own := t.keys
	if found = found[:len(rows)]; t.key.Word() {
		var differs uint64
		for n, i := range rows {
			if at := found[n]; at >= 0 {
				differs |= *types.As[uint64](own.At(at)) ^ *types.As[uint64](keys.At(i))
			}
		}
		if differs == 0 {
			return
		}
	}
	for n, i := range rows {
		if at := found[n]; at >= 0 && !t.key.Equal(own.At(at), keys.At(i)) {
			found[n], _ = t.Find(keys.At(i))
		}
	}
}

// prefetch makes the next lookups of some keys quicker.
func (t *Table) prefetch(keys types.Column, rows types.Selection) {
	if t.len >= 2*manyEntries && len(rows) >= fewKeys {
		t.FindAll(keys, rows)
	}
}

// InsertAll is [Table.FindAll] that adds an entry for each key that has none. It is
// for a Table that fits in the processor's cache, and takes the keys' hashes.
func (t *Table) InsertAll(keys types.Column, rows types.Selection, hashes []uint32) []int32 {
	t.found = slices.Grow(t.found[:0], len(rows))[:len(rows)]
	found, hashes := t.found, hashes[:len(rows)]
	for n, i := range rows {
		k, h := keys.At(i), hashes[n]
		if found[n] = t.probe(k, h); found[n] < 0 {
			found[n] = t.Insert(k, h)
		}
	}
	return found
}

// Header returns that of entry i.
func (t *Table) Header(i int32) *Header { return t.header(i) }

// Entries appends the [Map.Entry] of each selected key to dst. They are valid until an
// entry is removed.
func (m *Map) Entries(dst []int32, keys types.Column, rows types.Selection) []int32 {
	found := m.Locate(keys, rows)
	for n, i := range found {
		if i < 0 {
			found[n] = m.Entry(keys.At(rows[n]))
		}
	}
	return append(dst, found...)
}

// Touch is [Map.Load] for keys that are about to be put or deleted, and reads no Disk.
func (m *Map) Touch(keys types.Column, rows types.Selection) { m.table.prefetch(keys, rows) }

// Table returns the rows in memory, whose entries may be changed in place before [Map.SaveAll].
func (m *Map) Table() *Table { return &m.table }
