package state

import (
	"slices"

	"github.com/millrace-streams/millrace/internal/types"
)

// InsertAll is [Table.FindAll] that adds an entry for each key that has none. It is
// for a Table that fits in the processor's cache.
func (t *Table) InsertAll(keys types.Column, rows types.Selection) []int32 {
	t.found = slices.Grow(t.found[:0], len(rows))[:len(rows)]
	for done := 0; done < len(rows); done += locateSize {
		chunk := rows[done:min(done+locateSize, len(rows))]
		hashes, found, word := t.hashes[:len(chunk)], t.found[done:][:len(chunk)], t.key.Word()
		t.key.Hashes(hashes, keys, chunk)
		for n, h := range hashes {
			k, slot := keys.At(chunk[n]), t.slots[h&t.slots.mask()]
			i := int32(slot) - 1
			switch {
			case slot == 0:
				i = t.Insert(k, h)
			case !word || *types.As[uint64](t.keys.At(i)) != *types.As[uint64](k):
				if i = t.probe(k, h); i < 0 {
					i = t.Insert(k, h)
				}
			}
			found[n] = i
		}
	}
	return t.found
}

// probe is [Table.Find] for a key whose hash is known.
func (t *Table) probe(k types.Ptr, h uint32) int32 {
	mask := t.slots.mask()
	for p := h & mask; t.slots[p] != 0; p = (p + 1) & mask {
		if i := int32(t.slots[p]) - 1; uint32(t.slots[p]>>32) == h && t.key.Equal(t.keys.At(i), k) {
			return i
		}
	}
	return -1
}

// Columns returns those of the entries' keys and values, which an insert may move.
func (t *Table) Columns() (keys, values types.Column) { return t.keys, t.values }

// OpenAll is [Series.Open] for each selected key.
func (s *Series[V]) OpenAll(opened []*Sorted[V], keys types.Column, rows types.Selection) {
	for n, i := range s.keys.FindAll(keys, rows) {
		if i < 0 {
			opened[n] = s.Open(keys.At(rows[n]))
			continue
		}
		opened[n] = s.at(i)
		opened[n].used = true
		s.useCounts.hits++
	}
}
