package task

import (
	"math"

	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/types"
)

// Adaptive returns a [Source.Generator] whose watermark trails the highest timestamp
// by the least delay, up to limit, that would have kept a share of the recent
// records on time.
func Adaptive(onTime float64, limit int64) func() WatermarkGenerator {
	// One in so many may be late, so fewer records than that say nothing.
	oneIn := min(math.Round(1/(1-onTime)), 1e9)
	return func() WatermarkGenerator {
		return &adaptive{
			late: 1 - onTime, limit: limit, highest: state.MinTime,
			enough: weight * int64(oneIn), memory: weight * max(4096, 64*int64(oneIn)),
		}
	}
}

// weight is what a record adds to the histogram, so that it takes several
// halvings to forget a rare one.
const weight = 16

type adaptive struct {
	late           float64
	limit          int64
	enough, memory int64 // totals: the least to go by, and that at which all is halved

	highest int64
	behind  Histogram // how far behind highest records have come

	// These follow from behind. bucket is the lowest with few enough above it.
	total, above int64
	bucket       int
}

func (a *adaptive) Observe(_, _ types.Ptr, r *Meta) (int64, error) {
	a.highest = max(a.highest, r.Time)
	bucket := bucketOf(a.highest - r.Time)
	a.behind[bucket] += weight
	if a.total += weight; bucket > a.bucket {
		a.above += weight
	}
	if a.total >= a.memory {
		for i := range a.behind {
			a.behind[i] /= 2
		}
		a.recount()
	}
	allowed := int64(float64(a.total) * a.late)
	for a.above > allowed {
		a.bucket++
		a.above -= a.behind[a.bucket]
	}
	for a.bucket > 0 && a.above+a.behind[a.bucket] <= allowed {
		a.above += a.behind[a.bucket]
		a.bucket--
	}
	if a.total < a.enough {
		return a.highest - a.limit, nil
	}
	return a.highest - min(Bound(a.bucket), a.limit), nil
}

func (a *adaptive) recount() {
	a.total = 0
	for _, n := range a.behind {
		a.total += n
	}
	a.bucket, a.above = 0, a.total-a.behind[0]
}

func (a *adaptive) Save() ([]int64, error) {
	used := len(a.behind)
	for used > 0 && a.behind[used-1] == 0 {
		used--
	}
	return append([]int64{savedAdaptive, a.highest}, a.behind[:used]...), nil
}

func (a *adaptive) Restore(saved []int64) error {
	if len(saved) >= 2 && saved[0] == savedAdaptive {
		a.highest = saved[1]
		copy(a.behind[:], saved[2:])
		a.recount()
	}
	return nil
}
