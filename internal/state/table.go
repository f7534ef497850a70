package state

import (
	"hash/maphash"
	"iter"
	"math/bits"
	"math/rand/v2"
	"reflect"
	"slices"
	"unsafe"
)

var (
	hashSeed = maphash.MakeSeed()
	wordSeed = rand.Uint64()
)

// A table is a hash table whose entries lie in one dense slice. Unlike a Go
// map it can update an entry in place with one lookup, visit the changed
// entries in memory order, and resume a visit at the next checkpoint.
type table[K comparable, R any] struct {
	// Each slot is 0, or the key's hash above the entry's index plus one.
	slots   []uint64
	entries []entry[K, R]
	word    bool // K is an 8-byte integer
	touched byte // keeps the compiler from dropping the loads of locateAll

	dirty   []uint64 // a bit for each entry
	changes int      // the bits set

	unrenewed int // renewal has yet to reach the entries below this
	renewing  bool

	compare func(a, b K) int
	index   *list[K, struct{}] // built by the first ordered seek
}

type entry[K comparable, R any] struct {
	key K
	row R
}

func newTable[K comparable, R any](compare func(a, b K) int) table[K, R] {
	t := reflect.TypeFor[K]()
	integer := t.Kind() >= reflect.Int && t.Kind() <= reflect.Uintptr
	return table[K, R]{slots: make([]uint64, minSlots), word: integer && t.Size() == 8, compare: compare}
}

const minSlots = 8

func (t *table[K, R]) hash(k K) uint32 {
	if unsafe.Sizeof(k) == 8 && t.word {
		return hashWord(unsafe.Pointer(&k))
	}
	return uint32(maphash.Comparable(hashSeed, k))
}

func hashWord(k unsafe.Pointer) uint32 {
	hi, lo := bits.Mul64(*(*uint64)(k)^wordSeed, 0x9e3779b97f4a7c15)
	return uint32((hi ^ lo) * 0xff51afd7ed558ccd >> 32)
}

// find returns the index of k's entry, or -1, and k's hash.
func (t *table[K, R]) find(k K) (int, uint32) {
	h := t.hash(k)
	mask := uint32(len(t.slots) - 1)
	for p := h & mask; ; p = (p + 1) & mask {
		slot := t.slots[p]
		if slot == 0 {
			return -1, h
		}
		if i := int(uint32(slot)) - 1; uint32(slot>>32) == h && t.entries[i].key == k {
			return i, h
		}
	}
}

// locateAll sets each hint to the likely index of its key's entry. A lookup is
// two loads from memory, the second waiting for the first; here the loads of
// different keys do not wait for each other, so their cache misses overlap.
func (t *table[K, R]) locateAll(keys []K, hints []Hint) {
	hints = hints[:len(keys)]
	slots, mask, touched := t.slots, uint32(len(t.slots)-1), t.touched
	for i := range keys {
		if unsafe.Sizeof(keys[i]) == 8 && t.word {
			hints[i] = Hint(hashWord(unsafe.Pointer(&keys[i])))
		} else {
			hints[i] = Hint(t.hash(keys[i]))
		}
	}
	for _, h := range hints {
		touched += byte(slots[uint32(h)&mask])
	}
	for i, h := range hints {
		p := uint32(h) & mask
		for Hint(slots[p]>>32) != h && slots[p] != 0 {
			p = (p + 1) & mask
		}
		hints[i] = Hint(slots[p]) - 1
	}
	for _, i := range hints {
		if uint(i) < uint(len(t.entries)) {
			touched += *(*byte)(unsafe.Pointer(&t.entries[i])) + byte(t.dirty[i>>6])
		}
	}
	t.touched = touched
}

// insert adds an entry for a key that find did not find.
func (t *table[K, R]) insert(k K, h uint32, row R) int {
	i := len(t.entries)
	if i >= len(t.slots)/2 {
		t.grow()
	}
	t.entries = append(t.entries, entry[K, R]{k, row})
	if i/64 == len(t.dirty) {
		t.dirty = append(t.dirty, 0)
	}
	t.place(slotFor(h, i))
	if t.index != nil {
		t.index.put(t.compare, k)
	}
	return i
}

func (t *table[K, R]) grow() {
	old := t.slots
	t.slots = allocate[uint64](2 * len(old))
	for _, slot := range old {
		if slot != 0 {
			t.place(slot)
		}
	}
	if cap(t.entries) < len(old) {
		t.entries = append(allocate[entry[K, R]](len(old))[:0], t.entries...)
	}
}

// allocate makes a slice that will be used at random.
func allocate[T any](n int) []T {
	s := make([]T, n)
	preferHugePages(unsafe.Slice((*byte)(unsafe.Pointer(&s[0])), uintptr(n)*unsafe.Sizeof(s[0])))
	return s
}

func slotFor(h uint32, i int) uint64 { return uint64(h)<<32 | uint64(i+1) }

func (t *table[K, R]) place(slot uint64) {
	mask := uint32(len(t.slots) - 1)
	p := uint32(slot>>32) & mask
	for t.slots[p] != 0 {
		p = (p + 1) & mask
	}
	t.slots[p] = slot
}

// locate returns the position of the slot of entry i.
func (t *table[K, R]) locate(i int) uint32 {
	mask := uint32(len(t.slots) - 1)
	p := t.hash(t.entries[i].key) & mask
	for uint32(t.slots[p]) != uint32(i+1) {
		p = (p + 1) & mask
	}
	return p
}

// remove deletes entry i and moves the last entry into its place.
func (t *table[K, R]) remove(i int) {
	if t.index != nil {
		t.index.delete(t.compare, t.entries[i].key)
	}
	// Close the gap by moving back each slot that probed past it.
	mask := uint32(len(t.slots) - 1)
	gap := t.locate(i)
	for p := (gap + 1) & mask; t.slots[p] != 0; p = (p + 1) & mask {
		if home := uint32(t.slots[p] >> 32); (p-home)&mask >= (p-gap)&mask {
			t.slots[gap], gap = t.slots[p], p
		}
	}
	t.slots[gap] = 0
	t.unmark(i)

	last := len(t.entries) - 1
	if i != last {
		p := t.locate(last)
		t.slots[p] = slotFor(uint32(t.slots[p]>>32), i)
		t.entries[i] = t.entries[last]
		if t.unmark(last) {
			t.mark(i)
		}
	}
	t.entries[last] = entry[K, R]{}
	t.entries = t.entries[:last]
}

// retain deletes the entries that keep refuses. None may be marked.
func (t *table[K, R]) retain(keep func(*R) bool) {
	before, n := len(t.entries), 0
	for i := range t.entries {
		if keep(&t.entries[i].row) {
			t.entries[n] = t.entries[i]
			n++
		}
	}
	clear(t.entries[n:])
	t.entries, t.index = t.entries[:n], nil

	// Keep room for as many as there were, since they will be back, but no more.
	if cap(t.entries) > 2*before {
		t.entries = append(make([]entry[K, R], 0, before), t.entries...)
		t.slots = make([]uint64, max(minSlots, 1<<bits.Len(uint(2*before))))
	}
	clear(t.slots)
	for i := range t.entries {
		t.place(slotFor(t.hash(t.entries[i].key), i))
	}
}

// reset empties the table and keeps its memory.
func (t *table[K, R]) reset() {
	clear(t.dirty)
	t.changes, t.renewing = 0, false
	t.retain(func(*R) bool { return false })
}

// mark records that entry i has changed, and reports whether that is news.
func (t *table[K, R]) mark(i int) bool {
	word, bit := &t.dirty[i>>6], uint64(1)<<(i&63)
	if *word&bit != 0 {
		return false
	}
	*word |= bit
	t.changes++
	return true
}

func (t *table[K, R]) unmark(i int) bool {
	word, bit := &t.dirty[i>>6], uint64(1)<<(i&63)
	if *word&bit == 0 {
		return false
	}
	*word &^= bit
	t.changes--
	return true
}

// drain visits the marked entries and clears the marks.
func (t *table[K, R]) drain() iter.Seq[int] {
	return func(yield func(int) bool) {
		for w := 0; t.changes > 0; w++ {
			for t.dirty[w] != 0 {
				i := w<<6 + bits.TrailingZeros64(t.dirty[w])
				t.dirty[w] &= t.dirty[w] - 1
				t.changes--
				if !yield(i) {
					return
				}
			}
		}
	}
}

// renew calls visit for each entry, over as many calls as the quota needs. It
// goes downwards, so that remove can only move an entry that it has been to.
func (t *table[K, R]) renew(quota *int, visit func(i int) (cost int)) bool {
	if !t.renewing {
		t.renewing, t.unrenewed = true, len(t.entries)
	}
	for t.unrenewed = min(t.unrenewed, len(t.entries)); t.unrenewed > 0; t.unrenewed-- {
		if *quota <= 0 {
			return false
		}
		*quota -= visit(t.unrenewed - 1)
	}
	t.renewing = false
	return true
}

// sort puts entry indexes in the order of their keys.
func (t *table[K, R]) sort(indexes []int) {
	slices.SortFunc(indexes, func(a, b int) int { return t.compare(t.entries[a].key, t.entries[b].key) })
}

// ordered returns every entry's index, in the order of the keys.
func (t *table[K, R]) ordered() []int {
	indexes := make([]int, len(t.entries))
	for i := range indexes {
		indexes[i] = i
	}
	t.sort(indexes)
	return indexes
}

// seek returns the first key from b on, and the index of its entry.
func (t *table[K, R]) seek(b Bound[K], reverse bool) (k K, i int, ok bool) {
	if t.index == nil {
		t.index = new(list[K, struct{}])
		for _, i := range t.ordered() {
			t.index.put(t.compare, t.entries[i].key)
		}
	}
	item := t.index.seek(t.compare, b, reverse)
	if item == nil {
		return k, 0, false
	}
	i, _ = t.find(item.key)
	return item.key, i, true
}

// bytes returns the size of the entries and slots in use.
func (t *table[K, R]) bytes() int64 {
	const slack = 24 // slots at their usual load, and spare capacity
	return int64(len(t.entries)) * (int64(unsafe.Sizeof(entry[K, R]{})) + slack)
}

// A gauge estimates the mean heap size of many values from a few samples
// between batches, which keeps measuring off the per-record path.
type gauge struct {
	mean    float64
	samples int
}

func (g *gauge) add(size int) {
	g.samples++
	g.mean += (float64(size) - g.mean) / float64(min(g.samples, 64))
}

// pick returns the index of the next sample among n, evenly spread.
func (g *gauge) pick(n int) int {
	i, _ := bits.Mul64(uint64(g.samples)*0x9e3779b97f4a7c15, uint64(n))
	return int(i)
}

func (g *gauge) total(n int) int64 { return int64(g.mean * float64(n)) }
