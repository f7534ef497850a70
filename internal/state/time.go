package state

import (
	"encoding/binary"
	"errors"
	"math"
)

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

// AppendTime appends the encoding of a time or a number in a row's key.
func AppendTime(dst []byte, t int64) []byte {
	return binary.BigEndian.AppendUint64(dst, uint64(t)^1<<63)
}

// DecodeTime is the inverse of [AppendTime].
func DecodeTime(src []byte) (t int64, rest []byte, err error) {
	if len(src) < 8 {
		return 0, nil, errors.New("its timestamp is cut short")
	}
	return int64(binary.BigEndian.Uint64(src) ^ 1<<63), src[8:], nil
}
