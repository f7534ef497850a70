package kafkastreams

import (
	"cmp"
	"math"
	"slices"

	"github.com/millrace-streams/millrace/conformance/internal/scenario"
)

// A lone record waits for a partner in a left or outer join of Kafka Streams.
type lone struct {
	scenario.Record
	input        int
	due, emitted int // steps, or Never
}

// A loneStore predicts when Kafka Streams emits its lone records. It searches
// them only once a mark, which is meant to be the oldest one's time, is due. That
// has two faults. A search leaves the mark at the last record that it looked at,
// and the mark is judged by the reach of the arriving record's side.
type loneStore struct {
	*comparison
	waiting    []*lone // by time, and the right side first
	time, mark int64
}

const noMark = math.MaxInt64 / 2

// overlooked returns the lone records that are emitted in a later step than the
// one in which they fall due, or never.
func (c *comparison) overlooked() []*lone {
	s := loneStore{comparison: c, time: dawn, mark: noMark}
	events := [2][]scenario.Record{c.events(0, scenario.Never), c.events(1, scenario.Never)}
	var seen [2][]scenario.Record
	var all []*lone
	for step := range min(c.limit, len(c.Scenario.Inputs)) {
		for input := range events {
			for _, r := range during(events[input], step) {
				s.arrive(input, r)
				partner := func(p scenario.Record) bool {
					return p.Key == r.Key && r.Time-c.reach(1-input) <= p.Time && p.Time <= r.Time+c.reach(input)
				}
				s.waiting = slices.DeleteFunc(s.waiting, func(l *lone) bool {
					if l.input == input || !partner(l.Record) {
						return false
					}
					// Only a partner from beyond the grace can find one that was due.
					if r.Time >= s.time-c.Scenario.Delay || l.due >= r.Step {
						l.due = scenario.Never
					}
					return true
				})
				if (input == 0 || c.Join == "outer") && !slices.ContainsFunc(seen[1-input], partner) && r.Time+c.reach(input) >= s.time {
					all = append(all, s.keep(input, r))
				}
				seen[input] = append(seen[input], r)
			}
		}
	}
	slices.SortStableFunc(all, func(a, b *lone) int { return cmp.Compare(a.Time, b.Time) })
	return slices.DeleteFunc(all, func(l *lone) bool { return l.due >= l.emitted })
}

func (s *loneStore) isDue(input int, time int64) bool {
	return time+s.reach(input)+s.Scenario.Delay < s.time
}

func (s *loneStore) keep(input int, r scenario.Record) *lone {
	l := &lone{r, input, scenario.Never, scenario.Never}
	s.waiting, s.mark = append(s.waiting, l), min(s.mark, r.Time)
	slices.SortStableFunc(s.waiting, func(a, b *lone) int { return cmp.Or(cmp.Compare(a.Time, b.Time), b.input-a.input) })
	return l
}

func (s *loneStore) arrive(input int, r scenario.Record) {
	s.time = max(s.time, r.Time)
	for _, l := range s.waiting {
		if s.isDue(l.input, l.Time) {
			l.due = min(l.due, r.Step)
		}
	}
	if r.Time < s.time || !s.isDue(input, s.mark) {
		return
	}
	s.mark = noMark
	var open [2]bool
	for _, l := range s.waiting {
		if s.mark = l.Time; open[0] && open[1] {
			break
		}
		if s.isDue(l.input, l.Time) {
			l.emitted = r.Step
		} else {
			open[l.input] = true
		}
	}
	s.waiting = slices.DeleteFunc(s.waiting, func(l *lone) bool { return l.emitted != scenario.Never })
}
