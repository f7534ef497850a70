package millrace

import "time"

// A Watermark says how event time advances in each partition of a topic. A
// watermark W is the claim that no record below W is still to come; one that
// does come may be late. It is a function of the partition's records alone, so
// a replay finds the same records late.
//
// The zero Watermark makes no claim.
type Watermark struct {
	declared bool
	delay    time.Duration
}

// MaxDelay returns the Watermark that trails a partition's highest timestamp by d.
func MaxDelay(d time.Duration) Watermark { return Watermark{declared: true, delay: d} }

// InOrder returns the Watermark of partitions whose timestamps never fall.
func InOrder() Watermark { return MaxDelay(0) }

func (w Watermark) maxDelay(s *step) int64 {
	if !w.declared {
		return -1
	}
	return s.millis("the topic's MaxDelay", w.delay, 0)
}
