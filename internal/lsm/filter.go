package lsm

import "github.com/cespare/xxhash/v2"

// A filter is a Bloom filter that keeps the bits of each hash in one cache line.
type filter []byte

const (
	lineBytes    = 64
	bitsPerGroup = 10 // About one lookup in a hundred reads a run in vain.
	probes       = 6
)

func hashOf(group []byte) uint64 { return xxhash.Sum64(group) }

// filterBytes returns the size of a filter for so many groups.
func filterBytes(groups int) int { return (groups*bitsPerGroup/8/lineBytes + 1) * lineBytes }

type line [lineBytes]byte

func (f filter) line(h uint64) *line {
	i := (h >> 32) * uint64(len(f)/lineBytes) >> 32
	return (*line)(f[i*lineBytes:])
}

// spread makes a hash into nine bits for each probe, from the top down.
const spread = 0x9e3779b97f4a7c15

func (l *line) add(h uint64) {
	bits := h * spread
	for range probes {
		l[bits>>58] |= 1 << (bits >> 55 & 7)
		bits <<= 9
	}
}

func (l *line) mayHave(h uint64) bool {
	bits, all := h*spread, byte(1)
	for range probes {
		all &= l[bits>>58] >> (bits >> 55 & 7)
		bits <<= 9
	}
	return all != 0
}
