package kafkastreams

import (
	"slices"

	"github.com/millrace-streams/millrace/conformance/internal/scenario"
)

// reach returns how much later than a record of one input its partners may be.
func (c *comparison) reach(input int) int64 { return []int64{c.After, c.Before}[input] }

// alone reports whether a result is that of an input's record with no partner.
func alone(result scenario.Record, input int, r scenario.Record) bool {
	return result.Key == r.Key && result.Time == r.Time && result.Value.Value == scenario.Alone(input, r.Value.Value)
}

func (c *comparison) unmatched(result scenario.Record) bool {
	for input := range c.In {
		if slices.ContainsFunc(c.events(input, result.Step), func(r scenario.Record) bool { return alone(result, input, r) }) {
			return true
		}
	}
	return false
}

// Kafka Streams gives up at once on a record whose interval has ended, though a
// partner could still come within the grace. Millrace waits for that.
func unmatchedWithinGrace(c *comparison) {
	if c.Op != scenario.JoinStreams {
		return
	}
	for input := range c.In {
		for _, r := range c.events(input, scenario.Never) {
			result := func(result scenario.Record) bool { return result.Step >= r.Step && alone(result, input, r) }
			if r.Time+c.reach(input) < c.operatorTime(r.Step) && slices.ContainsFunc(during(c.theirs, r.Step), result) {
				c.both(func(records []scenario.Record) []scenario.Record {
					if i := slices.IndexFunc(records, result); i >= 0 {
						return slices.Delete(records, i, i+1)
					}
					return records
				})
			}
		}
	}
}

// Kafka Streams can overlook an unmatched record that is due for as long as the
// newest record before is within the longer side of the interval and the grace.
func unmatchedDelayed(c *comparison) {
	if c.Op != scenario.JoinStreams {
		return
	}
	overlooked := func(step int) bool {
		open := c.operatorTime(step) - max(c.Before, c.After) - c.Scenario.Delay
		return c.operatorTime(step-1) >= open
	}
	rest := slices.Clone(c.theirs)
	c.ours = where(c.ours, func(r scenario.Record) bool {
		if i := slices.Index(rest, r); i >= 0 {
			rest = slices.Delete(rest, i, i+1)
			return true
		}
		if !c.unmatched(r) || !overlooked(r.Step) {
			return true
		}
		i := slices.IndexFunc(rest, func(later scenario.Record) bool { return later.Step > r.Step && scenario.ByContent(later, r) == 0 })
		if i < 0 {
			return !overlooked(min(c.limit, len(c.Scenario.Inputs)) - 1)
		}
		j := slices.Index(c.theirs, rest[i])
		c.theirs, rest = slices.Delete(c.theirs, j, j+1), slices.Delete(rest, i, i+1)
		return false
	})
}

// A join store of Kafka Streams hides a record 1 ms before its last partner can
// come, which loses the pair.
func joinRetention(c *comparison, step int) bool {
	if c.Op != scenario.JoinStreams {
		return false
	}
	for input := range c.In {
		kept := c.events(input, step)
		hidden := highest(kept) - c.Before - c.After - c.Scenario.Delay
		for _, r := range during(c.events(1-input, step), step) {
			if slices.ContainsFunc(kept, func(k scenario.Record) bool {
				return k.Key == r.Key && k.Time <= hidden && r.Time <= k.Time+c.reach(input) && k.Time <= r.Time+c.reach(1-input)
			}) {
				return true
			}
		}
	}
	return false
}
