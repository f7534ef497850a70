package state

import (
	"math/bits"
	"slices"

	"github.com/millrace-streams/millrace/internal/types"
)

// A Table is the engine's one hash table. Its entries lie in one dense column, and are
// known by their indexes. Unlike a Go map it can update an entry in place with one
// lookup, fetch many keys at once, visit the changed entries in memory order, and
// resume a visit at the next checkpoint.
//
// An insert may move the entries, and a removal moves the last.
type Table struct {
	*layout
	slots        slots
	entries      types.Column // each is a Header, a key and a value
	keys, values types.Column // within them
	len, cap     int32
	dirtyBits    dirtyBits

	touched byte            // keeps the compiler from dropping the loads of touch
	index   *list[struct{}] // built by the first ordered seek
}

// A layout is what the Tables of one store share.
type layout struct {
	key          *types.Key
	value, entry *types.Type
	order        Order

	// Scratch space.
	scratch types.Ptr // a key
	hashes  [locateSize]uint32
	found   []int32
}

var headerType = types.Of[Header]()

func newLayout(key *types.Key, value *types.Type) *layout {
	return &layout{key: key, value: value, entry: types.Struct(headerType, key.Type, value), order: Order{Key: key}, scratch: key.New()}
}

func (l *layout) newTable() Table { return Table{layout: l, slots: make(slots, minSlots)} }

// NewTable returns an empty Table.
func NewTable(key *types.Key, value *types.Type) *Table { return new(newLayout(key, value).newTable()) }

// Len returns the number of entries.
func (t *Table) Len() int { return int(t.len) }

// Key returns that of entry i.
func (t *Table) Key(i int32) types.Ptr { return t.keys.At(i) }

// Value returns that of entry i, to be changed in place.
func (t *Table) Value(i int32) types.Ptr { return t.values.At(i) }

func (t *Table) header(i int32) *Header { return types.As[Header](t.entries.At(i)) }

// normal returns the one form of a key, which is valid until the next call. It panics
// at a NaN, which fails the user's call that gave it.
func (l *layout) normal(k types.Ptr) types.Ptr {
	if l.key.Loose {
		return l.normalize(k)
	}
	return k
}

func (l *layout) normalize(k types.Ptr) types.Ptr {
	l.key.Copy(l.scratch, k)
	l.key.MustNormalize(l.scratch)
	return l.scratch
}

// Find returns the index of k's entry, or -1, and k's hash.
func (t *Table) Find(k types.Ptr) (int32, uint32) {
	h, mask := t.key.Hash(k), t.slots.mask()
	for p := h & mask; ; p = (p + 1) & mask {
		slot := t.slots[p]
		if slot == 0 {
			return -1, h
		}
		if i := int32(slot) - 1; uint32(slot>>32) == h && t.key.Equal(t.keys.At(i), k) {
			return i, h
		}
	}
}

// Insert adds an entry with the zero value, for a key that Find did not find.
func (t *Table) Insert(k types.Ptr, h uint32) int32 {
	i := t.len
	if int(i) >= len(t.slots)/2 {
		t.slots = t.slots.doubled()
	}
	if i == t.cap {
		t.resize(int32(len(t.slots) / 2))
	}
	t.len++
	*t.header(i) = Header{}
	t.key.Copy(t.Key(i), k)
	t.value.Clear(t.Value(i))
	if int(i)/64 == len(t.dirtyBits.words) {
		t.dirtyBits.words = append(t.dirtyBits.words, 0)
	}
	t.slots.place(slotFor(h, i))
	if t.index != nil {
		t.index.put(&t.order, ByKey(k))
	}
	return i
}

func (t *Table) resize(size int32) {
	t.entries, t.cap = t.entry.Grow(t.entries, int(t.len), int(size)), size
	t.keys, t.values = t.entry.FieldOf(t.entries, 1), t.entry.FieldOf(t.entries, 2)
}

func (t *Table) move(to, from int32) {
	*t.header(to) = *t.header(from)
	t.key.Copy(t.Key(to), t.Key(from))
	t.value.Copy(t.Value(to), t.Value(from))
}

// remove deletes entry i and moves the last entry into its place.
func (t *Table) remove(i int32) {
	if t.index != nil {
		t.index.delete(&t.order, ByKey(t.Key(i)))
	}
	t.slots.vacate(t.slots.position(t.key.Hash(t.Key(i)), i))
	t.dirtyBits.clear(i)
	if t.len--; i != t.len {
		h := t.key.Hash(t.Key(t.len))
		t.slots[t.slots.position(h, t.len)] = slotFor(h, i)
		if t.move(i, t.len); t.dirtyBits.clear(t.len) {
			t.dirtyBits.set(i)
		}
	}
	t.entry.Release(t.entries, t.len, t.len+1)
}

// Reset deletes every entry.
func (t *Table) Reset() { t.truncate(0) }

// retain deletes the entries that keep refuses, and all the marks.
func (t *Table) retain(keep func(i int32) bool) {
	var n int32
	for i := range t.len {
		if keep(i) {
			t.move(n, i)
			n++
		}
	}
	t.truncate(n)
}

func (t *Table) truncate(n int32) {
	before := t.len
	t.entry.Release(t.entries, n, before)
	clear(t.dirtyBits.words)
	t.len, t.index, t.dirtyBits = n, nil, dirtyBits{words: t.dirtyBits.words}

	// Keep room for as many as there were, since they will be back, but no more.
	if room := max(before, minSlots); t.cap > 2*room {
		t.resize(room)
		t.slots = make(slots, 1<<bits.Len(uint(2*room)))
	}
	clear(t.slots)
	for i := range n {
		t.slots.place(slotFor(t.key.Hash(t.Key(i)), i))
	}
}

const (
	manyEntries = 1 << 13 // Fewer stay in the processor's cache, where fetching ahead gains nothing.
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
	for n := 0; n < len(found) && !t.key.Flat; n++ {
		touched += t.key.Touch(t.Key(max(found[n], 0)))
	}
	t.touched = touched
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
	if t.len >= 4*manyEntries && len(rows) >= fewKeys {
		t.FindAll(keys, rows)
	}
}

// inOrder returns the indexes of the entries from one on, in the order of their keys.
func (t *Table) inOrder(from int32) []int32 {
	indexes := make([]int32, t.len-from)
	for n := range indexes {
		indexes[n] = from + int32(n)
	}
	t.key.Sort(t.keys, indexes)
	return indexes
}

// seek returns the first key from b on, which nothing changes, and the index of its entry.
func (t *Table) seek(b Bound, reverse bool) (s SortKey, i int32, ok bool) {
	if t.index == nil {
		t.index = new(list[struct{}])
		for _, i := range t.inOrder(0) {
			t.index.put(&t.order, ByKey(t.Key(i)))
		}
	}
	item := t.index.seek(&t.order, b, reverse)
	if item == nil {
		return s, 0, false
	}
	i, _ = t.Find(item.key.Key)
	return item.key, i, true
}

// bytes returns the size of the entries and slots in use.
func (t *Table) bytes() int64 {
	const slack = 24 // slots at their usual load, and spare capacity
	return int64(t.len) * (int64(t.entry.Size) + slack)
}
