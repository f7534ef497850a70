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

// line returns the line of a hash, and nine bits for each probe, from the top down.
func (f filter) line(h uint64) (*[lineBytes]byte, uint64) {
	i := (h >> 32) * uint64(len(f)/lineBytes) >> 32
	return (*[lineBytes]byte)(f[i*lineBytes:]), h * 0x9e3779b97f4a7c15
}

func (f filter) add(h uint64) {
	line, bits := f.line(h)
	for range probes {
		line[bits>>58] |= 1 << (bits >> 55 & 7)
		bits <<= 9
	}
}

func (f filter) mayHave(h uint64) bool {
	line, bits := f.line(h)
	// With no branch on the line, its cache miss overlaps that of the next run's.
	all := byte(1)
	for range probes {
		all &= line[bits>>58] >> (bits >> 55 & 7)
		bits <<= 9
	}
	return all != 0
}
