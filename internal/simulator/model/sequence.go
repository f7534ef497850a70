package model

import (
	"cmp"
	"math"
	"slices"
)

// These take records whose order settles their ties.

// inTimeOrder returns each key's records in the order of their times.
func inTimeOrder(records []Record) map[int64][]Record {
	return byKey(slices.SortedStableFunc(slices.Values(records), func(a, b Record) int { return cmp.Compare(a.Time, b.Time) }))
}

// Tied returns the records that have the key and time of another.
func Tied(records []Record) []Record {
	counts := map[[2]int64]int{}
	for _, r := range records {
		counts[[2]int64{r.Key, r.Time}]++
	}
	return slices.DeleteFunc(slices.Clone(records), func(r Record) bool { return counts[[2]int64{r.Key, r.Time}] == 1 })
}

// Over gives each record the aggregate of its frame: the last rows, those within a span,
// and with peers the later ones of its time. Zero is no limit.
func Over(records []Record, rows, span int64, peers bool, aggregate func(r Record, frame []Record) int64) (results []Record) {
	for _, all := range inTimeOrder(records) {
		for i, r := range all {
			from, to := 0, i+1
			for rows > 0 && int64(to-from) > rows || span > 0 && all[from].Time < r.Time-span {
				from++
			}
			for peers && to < len(all) && all[to].Time == r.Time {
				to++
			}
			results = append(results, Made(r.Key, aggregate(r, all[from:to]), r.Time))
		}
	}
	return results
}

// A Pattern is so many records that are First, and then one that is Second, given the
// very first. If Absent, it is the first ones with no such second before the time limit.
type Pattern struct {
	First            func(v int64) bool
	Second           func(v, first int64) bool
	Times            int
	Within           int64
	Absent, Disjoint bool
}

// An attempt is what comes of a partial match, if nothing skips it.
type attempt struct {
	value, time      int64
	last             int
	matched, expired bool
}

// Match returns the matches and the partial matches that time out, with their values combined.
func (p Pattern) Match(records []Record) (matches, timedOut []Record) {
	for key, all := range inTimeOrder(records) {
		skipTo, skippedAt, clock := 0, int64(math.MinInt64), int64(math.MinInt64)
		for i, r := range all {
			if !p.First(r.Value) {
				continue
			}
			a := p.attempt(all, i)
			if a.expired && (i >= skipTo || a.time <= skippedAt) {
				timedOut = append(timedOut, Made(key, a.value, a.time))
			}
			if i < skipTo {
				continue
			}
			if clock = max(clock, a.time); a.matched && p.Disjoint {
				a.time, skipTo, skippedAt = clock, a.last+1, clock
			}
			if a.matched {
				matches = append(matches, Made(key, a.value, a.time))
			}
		}
	}
	return matches, timedOut
}

func (p Pattern) attempt(all []Record, start int) attempt {
	a, taken := attempt{value: Combine(0, all[start].Value), time: all[start].Time + p.Within, last: start}, 1
	for i := start + 1; i < len(all) && all[i].Time < a.time; i++ {
		switch r := all[i]; {
		case p.Absent && p.Second(r.Value, all[start].Value):
			return attempt{time: r.Time}
		case taken < p.Times && p.First(r.Value):
			a.value, a.last, taken = Combine(a.value, r.Value), i, taken+1
		case taken == p.Times && p.Second(r.Value, all[start].Value):
			return attempt{value: Combine(a.value, r.Value), time: r.Time, last: i, matched: true}
		}
	}
	a.matched = p.Absent && taken == p.Times
	a.expired = !a.matched
	return a
}
