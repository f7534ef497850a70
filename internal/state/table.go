package state

import (
	"math/bits"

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

// Columns returns those of the entries' keys and values, which an insert may move.
func (t *Table) Columns() (keys, values types.Column) { return t.keys, t.values }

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
	h := t.key.Hash(k)
	return t.probe(k, h), h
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

// Insert adds an entry with the zero value, for a key that Find did not find.
func (t *Table) Insert(k types.Ptr, h uint32) int32 {
	i := t.len
	if int(i) >= len(t.slots)/2 {
		t.slots = t.slots.resized(2 * len(t.slots))
	}
	if i == t.cap {
		t.resize(max(int32(len(t.slots)/2), i+1))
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
func (t *Table) Reset() {
	before := t.len
	t.entry.Release(t.entries, 0, before)
	clear(t.dirtyBits.words)
	t.len, t.index, t.dirtyBits = 0, nil, dirtyBits{words: t.dirtyBits.words}

	// Keep room for as many as there were, since they will be back, but no more.
	if room := max(before, minSlots); t.cap > 2*room {
		t.resize(room)
		t.slots = make(slots, 1<<bits.Len(uint(2*room)))
	}
	clear(t.slots)
}

// shrink gives back the memory of a Table that is mostly empty.
func (t *Table) shrink() {
	if room := max(t.len+t.len/4, minSlots); t.cap > room+room/4 {
		t.resize(room)
		t.slots = t.slots.resized(1 << bits.Len(uint(2*room-1)))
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
