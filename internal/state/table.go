package state

import (
	"hash/maphash"
	"math/bits"
	"math/rand/v2"
	"reflect"
	"unsafe"
)

var (
	hashSeed = maphash.MakeSeed()
	wordSeed = rand.Uint64()
)

// A table is a hash table whose entries lie in one dense slice. Unlike a Go
// map it can update an entry in place with one lookup, look up many keys at
// once, visit the changed entries in memory order, and resume a visit at the
// next checkpoint.
type table[K comparable, R any] struct {
	slots     slots
	entries   []entry[K, R]
	dirtyBits dirtyBits
	kind      keyKind
	touched   byte // keeps the compiler from dropping the loads of locateAll

	compare func(a, b K) int
	index   *list[K, struct{}] // built by the first ordered seek
}

type entry[K comparable, R any] struct {
	key K
	row R
}

func newTable[K comparable, R any](compare func(a, b K) int) table[K, R] {
	return table[K, R]{slots: make(slots, minSlots), kind: kindOf(reflect.TypeFor[K]()), compare: compare}
}

func hashKey[K comparable](k K, kind keyKind) uint32 {
	if unsafe.Sizeof(k) == 8 && kind >= signedKey {
		return hashWord(unsafe.Pointer(&k))
	}
	return uint32(maphash.Comparable(hashSeed, k))
}

func hashWord(k unsafe.Pointer) uint32 {
	hi, lo := bits.Mul64(*(*uint64)(k)^wordSeed, 0x9e3779b97f4a7c15)
	return uint32((hi ^ lo) * 0xff51afd7ed558ccd >> 32)
}

func hashWords(keys []uint64, hashes []Hint) {
	for i := range keys {
		hashes[i] = Hint(hashWord(unsafe.Pointer(&keys[i])))
	}
}

// find returns the index of k's entry, or -1, and k's hash.
func (t *table[K, R]) find(k K) (int, uint32) {
	h, mask := hashKey(k, t.kind), t.slots.mask()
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

// fewEntries stay in the processor's cache, where fetching them ahead gains nothing.
const fewEntries = 8192

// locateAll sets each hint to the likely index of its key's entry. A lookup is
// two loads from memory, the second waiting for the first; here the loads of
// different keys do not wait for each other, so their cache misses overlap.
func (t *table[K, R]) locateAll(keys []K, hints []Hint) {
	hints = hints[:len(keys)]
	if t.kind >= signedKey {
		hashWords(unsafe.Slice((*uint64)(unsafe.Pointer(unsafe.SliceData(keys))), len(keys)), hints)
	} else {
		for i := range keys {
			hints[i] = Hint(maphash.Comparable(hashSeed, keys[i]))
		}
	}
	if len(t.entries) <= fewEntries {
		t.slots.resolve(hints)
		return
	}
	touched := t.slots.touch(hints)
	t.slots.resolve(hints)
	for _, i := range hints {
		if uint(i) < uint(len(t.entries)) {
			touched += *(*byte)(unsafe.Pointer(&t.entries[i])) + byte(t.dirtyBits.words[i>>6])
		}
	}
	if t.kind == textKey {
		for _, i := range hints {
			if uint(i) < uint(len(t.entries)) {
				if key := *(*string)(unsafe.Pointer(&t.entries[i])); key != "" {
					touched += key[0]
				}
			}
		}
	}
	t.touched = touched
}

const (
	manyEntries = 1 << 16 // They miss the processor's cache even if most keys are recent.
	fewKeys     = 16      // Fewer have too few misses to overlap.
)

// prefetch is locateAll for keys that may not be looked up after all.
func (t *table[K, R]) prefetch(keys []K, scratch []Hint) {
	if len(t.entries) >= manyEntries && len(keys) >= fewKeys {
		t.locateAll(keys, scratch)
	}
}

// insert adds an entry for a key that find did not find.
func (t *table[K, R]) insert(k K, h uint32, row R) int {
	i := len(t.entries)
	if i >= len(t.slots)/2 {
		t.slots = t.slots.doubled()
		if room := len(t.slots) / 2; cap(t.entries) < room {
			grown := make([]entry[K, R], room)
			preferHugePages(unsafe.Pointer(&grown[0]), uintptr(room)*unsafe.Sizeof(grown[0]))
			t.entries = grown[:copy(grown, t.entries)]
		}
	}
	t.entries = append(t.entries, entry[K, R]{k, row})
	if i/64 == len(t.dirtyBits.words) {
		t.dirtyBits.words = append(t.dirtyBits.words, 0)
	}
	t.slots.place(slotFor(h, i))
	if t.index != nil {
		t.index.put(t.compare, k)
	}
	return i
}

// remove deletes entry i and moves the last entry into its place.
func (t *table[K, R]) remove(i int) {
	if t.index != nil {
		t.index.delete(t.compare, t.entries[i].key)
	}
	t.slots.vacate(t.slots.position(hashKey(t.entries[i].key, t.kind), i))
	t.dirtyBits.clear(i)

	last := len(t.entries) - 1
	if i != last {
		h := hashKey(t.entries[last].key, t.kind)
		t.slots[t.slots.position(h, last)] = slotFor(h, i)
		t.entries[i] = t.entries[last]
		if t.dirtyBits.clear(last) {
			t.dirtyBits.set(i)
		}
	}
	clear(t.entries[last:])
	t.entries = t.entries[:last]
}

// retain deletes the entries that keep refuses, and all the marks.
func (t *table[K, R]) retain(keep func(*R) bool) {
	before, n := len(t.entries), 0
	for i := range t.entries {
		if keep(&t.entries[i].row) {
			t.entries[n] = t.entries[i]
			n++
		}
	}
	clear(t.entries[n:])
	clear(t.dirtyBits.words)
	t.entries, t.index, t.dirtyBits = t.entries[:n], nil, dirtyBits{words: t.dirtyBits.words}

	// Keep room for as many as there were, since they will be back, but no more.
	if cap(t.entries) > 2*before {
		t.entries = append(make([]entry[K, R], 0, before), t.entries...)
		t.slots = make(slots, max(minSlots, 1<<bits.Len(uint(2*before))))
	}
	clear(t.slots)
	for i := range t.entries {
		t.slots.place(slotFor(hashKey(t.entries[i].key, t.kind), i))
	}
}

// sort puts entry indexes in the order of their keys.
func (t *table[K, R]) sort(indexes []int) []int {
	keys := keyColumn{unsafe.Pointer(unsafe.SliceData(t.entries)), unsafe.Sizeof(entry[K, R]{}), t.kind}
	keys.sort(indexes, func(a, b int) int { return t.compare(t.entries[a].key, t.entries[b].key) })
	return indexes
}

// inOrder returns the indexes of all the entries, in the order of their keys.
func (t *table[K, R]) inOrder() []int { return t.sort(span(0, len(t.entries))) }

// span returns the numbers from from up to but not including to.
func span(from, to int) []int {
	indexes := make([]int, to-from)
	for i := range indexes {
		indexes[i] = from + i
	}
	return indexes
}

// seek returns the first key from b on, and the index of its entry.
func (t *table[K, R]) seek(b Bound[K], reverse bool) (k K, i int, ok bool) {
	if t.index == nil {
		t.index = new(list[K, struct{}])
		for _, i := range t.inOrder() {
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
