package state

import (
	"math/bits"

	"github.com/millrace-streams/millrace/internal/types"
)

// slots is the open-addressing index of a [Table].
//
// Each slot is 0, or a key's hash above its entry's index plus one.
type slots []uint64

const minSlots = 8

func slotFor(h uint32, i int32) uint64 { return uint64(h)<<32 | uint64(i+1) }

func (s slots) mask() uint32 { return uint32(len(s) - 1) }

func (s slots) place(slot uint64) {
	p := uint32(slot>>32) & s.mask()
	for s[p] != 0 {
		p = (p + 1) & s.mask()
	}
	s[p] = slot
}

func (s slots) resized(size int) slots {
	grown := make(slots, size)
	types.PreferHugePages(types.Ptr(&grown[0]), uintptr(len(grown))*8)
	for _, slot := range s {
		if slot != 0 {
			grown.place(slot)
		}
	}
	return grown
}

// position returns the place of the slot of entry i, whose hash is h.
func (s slots) position(h uint32, i int32) uint32 {
	p := h & s.mask()
	for s[p] != slotFor(h, i) {
		p = (p + 1) & s.mask()
	}
	return p
}

// vacate empties a slot, and closes the gap by moving back each that probed past it.
func (s slots) vacate(gap uint32) {
	mask := s.mask()
	for p := (gap + 1) & mask; s[p] != 0; p = (p + 1) & mask {
		if home := uint32(s[p] >> 32); (p-home)&mask >= (p-gap)&mask {
			s[gap], gap = s[p], p
		}
	}
	s[gap] = 0
}

// touch loads the slot of each hash. It returns their sum, which the caller must
// keep so that the compiler keeps the loads.
func (s slots) touch(hashes []uint32) (touched byte) {
	for _, h := range hashes {
		touched += byte(s[h&s.mask()])
	}
	return touched
}

// guessAll finds, for each hash, the index of the first entry that has it, or -1.
func (s slots) guessAll(hashes []uint32, found []int32) {
	mask, found := s.mask(), found[:len(hashes)]
	for n, h := range hashes {
		p := h & mask
		for uint32(s[p]>>32) != h && s[p] != 0 {
			p = (p + 1) & mask
		}
		found[n] = int32(s[p]) - 1
	}
}

// dirtyBits says which entries of a [Table] have changed.
type dirtyBits struct {
	words []uint64
	count int

	unrenewed int32 // renewal has yet to reach the entries below this
	renewing  bool
}

// set marks entry i, and reports whether it was unmarked.
func (m *dirtyBits) set(i int32) bool {
	word, bit := &m.words[i>>6], uint64(1)<<(i&63)
	if *word&bit != 0 {
		return false
	}
	*word |= bit
	m.count++
	return true
}

func (m *dirtyBits) clear(i int32) bool {
	word, bit := &m.words[i>>6], uint64(1)<<(i&63)
	if *word&bit == 0 {
		return false
	}
	*word &^= bit
	m.count--
	return true
}

// drain visits the marked entries in memory order, and clears the marks.
func (m *dirtyBits) drain(visit func(i int32)) {
	for w := 0; m.count > 0; w++ {
		for m.words[w] != 0 {
			i := int32(w<<6 + bits.TrailingZeros64(m.words[w]))
			m.words[w] &= m.words[w] - 1
			m.count--
			visit(i)
		}
	}
}

// renew calls visit for each of n entries, over as many calls as the quota
// needs. It goes downwards, so that a removal can only move an entry that it
// has been to.
func (m *dirtyBits) renew(n int32, quota *int, visit func(i int32) (cost int)) bool {
	if !m.renewing {
		m.renewing, m.unrenewed = true, n
	}
	for m.unrenewed = min(m.unrenewed, n); m.unrenewed > 0; m.unrenewed-- {
		if *quota <= 0 {
			return false
		}
		*quota -= visit(m.unrenewed - 1)
	}
	m.renewing = false
	return true
}
