package state

import (
	"encoding/binary"
	"reflect"
	"slices"
	"unsafe"
)

// A keyKind says how a table can hash and sort its keys without calling their Order.
type keyKind uint8

const (
	otherKey keyKind = iota
	textKey
	signedKey // this and the next have 8 bytes
	unsignedKey
)

func kindOf(t reflect.Type) keyKind {
	switch k := t.Kind(); {
	case k == reflect.String:
		return textKey
	case t.Size() != 8 || k < reflect.Int || k > reflect.Uintptr:
		return otherKey
	case k <= reflect.Int64:
		return signedKey
	}
	return unsignedKey
}

// A keyColumn is the keys of a table's entries, seen without their type, so that
// sorting is compiled once.
type keyColumn struct {
	first  unsafe.Pointer
	stride uintptr
	kind   keyKind
}

func (c keyColumn) at(i int) unsafe.Pointer { return unsafe.Add(c.first, uintptr(i)*c.stride) }

func (c keyColumn) text(i int) string { return *(*string)(c.at(i)) }

// A ranked entry sorts before those of a higher rank.
type ranked struct {
	rank  uint64
	index int
}

// minRadix is the fewest keys for which counting beats comparing.
const minRadix = 128

// sort puts entry indexes in the order of their keys. Comparing two entries
// misses the processor's cache twice, so it sorts eight bytes of each key instead,
// and compares only those that tie.
func (c keyColumn) sort(indexes []int, compare func(a, b int) int) {
	if c.kind == otherKey || len(indexes) < minRadix {
		slices.SortFunc(indexes, compare)
		return
	}
	list := radixSort(c.rank(indexes))
	for i, r := range list {
		indexes[i] = r.index
	}
	for start, end := 0, 1; end <= len(list); end++ {
		if end < len(list) && list[end].rank == list[start].rank {
			continue
		}
		if end-start > 1 {
			slices.SortFunc(indexes[start:end], compare)
		}
		start = end
	}
}

func (c keyColumn) rank(indexes []int) []ranked {
	list := make([]ranked, len(indexes), 2*len(indexes))
	if c.kind != textKey {
		var sign uint64
		if c.kind == signedKey {
			sign = 1 << 63
		}
		for n, i := range indexes {
			list[n] = ranked{*(*uint64)(c.at(i)) ^ sign, i}
		}
		return list
	}
	// What all the keys start with tells none apart.
	shared := c.text(indexes[0])
	for _, i := range indexes {
		for key := c.text(i); len(key) < len(shared) || key[:len(shared)] != shared; {
			shared = shared[:len(shared)-1]
		}
	}
	for n, i := range indexes {
		var head [8]byte
		copy(head[:], c.text(i)[len(shared):])
		list[n] = ranked{binary.BigEndian.Uint64(head[:]), i}
	}
	return list
}

// radixSort sorts by each byte in which the ranks differ, lowest first. The
// list's capacity is twice its length, and the result is in either half.
func radixSort(list []ranked) []ranked {
	var differing uint64
	for _, r := range list {
		differing |= r.rank ^ list[0].rank
	}
	spare := list[len(list) : 2*len(list)]
	for shift := 0; differing>>shift != 0; shift += 8 {
		if byte(differing>>shift) == 0 {
			continue
		}
		var places [256]int
		for _, r := range list {
			places[byte(r.rank>>shift)]++
		}
		total := 0
		for digit, count := range places {
			places[digit], total = total, total+count
		}
		for _, r := range list {
			place := &places[byte(r.rank>>shift)]
			spare[*place] = r
			*place++
		}
		list, spare = spare, list
	}
	return list
}
