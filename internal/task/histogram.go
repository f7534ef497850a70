package task

import "math/bits"

// A Histogram counts durations in milliseconds. Each doubling is cut into four
// buckets, so a bucket's bound is at most a quarter above what it holds.
type Histogram [buckets]int64

// buckets reach past the distance between any two timestamps.
const buckets = 4 * 49

// Lateness is a [Histogram] without its last buckets, as far as they are empty.
type Lateness []int64

func (l *Lateness) add(millis int64) {
	bucket := bucketOf(millis)
	if bucket >= len(*l) {
		*l = append(*l, make(Lateness, bucket+1-len(*l))...)
	}
	(*l)[bucket]++
}

func bucketOf(millis int64) int {
	shift := max(bits.Len64(uint64(millis))-3, 0)
	return min(4*shift+int(millis>>shift), buckets-1)
}

// Bound returns the longest duration that a bucket of a [Histogram] counts.
func Bound(bucket int) int64 {
	shift := max(bucket/4-1, 0)
	return int64(bucket-4*shift+1)<<shift - 1
}
