package kafkastreams

import (
	"slices"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/conformance/internal/scenario"
)

// reach returns how much later than a record of one input its partners may be.
func (c *comparison) reach(input int) int64 { return []int64{c.After, c.Before}[input] }

// alone reports whether a result is that of an input's record with no partner.
func alone(result scenario.Record, input int, r scenario.Record) bool {
	return result.Key == r.Key && result.Time == r.Time && result.Value.Value == scenario.Alone(input, r.Value.Value)
}

// unmatched returns the input whose record a result has alone, or -1 for a pair.
func (c *comparison) unmatched(result scenario.Record) int {
	for input := range c.In {
		if slices.ContainsFunc(c.events(input, result.Step), func(r scenario.Record) bool { return alone(result, input, r) }) {
			return input
		}
	}
	return -1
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

// Kafka Streams emits some unmatched records after they are due. Each is moved
// back to the step in which it fell due, if it came just when [overlooked] says.
func unmatchedDelayed(c *comparison) {
	if c.Op != scenario.JoinStreams || c.Join == "inner" {
		return
	}
	for _, h := range c.overlooked() {
		result := scenario.Record{Step: h.emitted, Key: h.Key, Value: millrace.Some(scenario.Alone(h.input, h.Value.Value)), Time: h.Time}
		if i := slices.Index(c.theirs, result); i >= 0 {
			c.theirs = slices.Delete(c.theirs, i, i+1)
		} else if h.emitted != scenario.Never {
			continue
		}
		result.Step = h.due
		at := len(before(c.theirs, h.due+1))
		c.theirs = slices.Insert(c.theirs, at, result)
	}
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

// Kafka Streams pairs a record from beyond the grace with one that it has already
// emitted as unmatched.
func matchedAfterUnmatched(c *comparison, step int) bool {
	if c.Op != scenario.JoinStreams || c.Join == "inner" {
		return false
	}
	_, fastest := c.clocks(step)
	for input := range c.In {
		if input == 1 && c.Join == "left" {
			continue
		}
		for _, r := range during(c.events(1-input, step), step) {
			if slices.ContainsFunc(c.events(input, step), func(k scenario.Record) bool {
				return k.Key == r.Key && k.Time+c.reach(input) < fastest-c.Scenario.Delay && r.Time <= k.Time+c.reach(input) && k.Time <= r.Time+c.reach(1-input)
			}) {
				return true
			}
		}
	}
	return false
}
