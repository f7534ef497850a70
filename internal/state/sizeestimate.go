package state

import "math/bits"

// A sizeEstimate estimates the mean heap size of many values from a few samples
// between batches, which keeps measuring off the per-record path.
type sizeEstimate struct {
	mean    float64
	samples int
	values  int // at the last samples
}

// window is about how many of the latest samples count.
const window = 64

// due returns how many samples to take of n values. They are more while the values are
// large or many are new, which is when a stale estimate would be far out.
func (g *sizeEstimate) due(n int, sampling bool) int {
	added := max(n-g.values, 0)
	if g.values = n; !sampling {
		return 0
	}
	return min(1+added/64+int(g.mean)/256, window, n)
}

func (g *sizeEstimate) add(size int) {
	g.samples++
	g.mean += (float64(size) - g.mean) / float64(min(g.samples, window))
}

// pick returns the index of the next sample among n, evenly spread.
func (g *sizeEstimate) pick(n int) int {
	i, _ := bits.Mul64(uint64(g.samples)*0x9e3779b97f4a7c15, uint64(n))
	return int(i)
}

// total returns what n values cost. It is twice their size, since Go's collector
// lets a program's garbage grow to the size of all that is live.
func (g *sizeEstimate) total(n int) int64 { return int64(2 * g.mean * float64(n)) }
