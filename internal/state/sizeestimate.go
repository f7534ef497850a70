package state

import "math/bits"

// A sizeEstimate estimates the mean heap size of many values from a few samples
// between batches, which keeps measuring off the per-record path.
type sizeEstimate struct {
	mean    float64
	samples int
}

func (g *sizeEstimate) add(size int) {
	g.samples++
	g.mean += (float64(size) - g.mean) / float64(min(g.samples, 64))
}

// pick returns the index of the next sample among n, evenly spread.
func (g *sizeEstimate) pick(n int) int {
	i, _ := bits.Mul64(uint64(g.samples)*0x9e3779b97f4a7c15, uint64(n))
	return int(i)
}

// total returns what n values cost. It is twice their size, since Go's collector
// lets a program's garbage grow to the size of all that is live.
func (g *sizeEstimate) total(n int) int64 { return int64(2 * g.mean * float64(n)) }
