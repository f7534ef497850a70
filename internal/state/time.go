package state

import "math"

// The ends of event time. No record has either as its timestamp.
const (
	MinTime int64 = math.MinInt64 // a watermark before any record
	End     int64 = math.MaxInt64 // the watermark of an input that has ended
)

// Add returns t + d, and stays at either end of time instead of overflowing.
func Add(t, d int64) int64 {
	sum := t + d
	switch {
	case t == MinTime || t == End:
		return t
	case d > 0 && sum < t:
		return End
	case d < 0 && sum > t:
		return MinTime
	}
	return sum
}

// Floor rounds t down to a multiple of step, for negative times too.
func Floor(t, step int64) int64 {
	r := t % step
	if r < 0 {
		r += step
	}
	return t - r
}
