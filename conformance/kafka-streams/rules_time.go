package kafkastreams

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace-streams/millrace/conformance/internal/scenario"
)

// bounds returns those of a window's result.
func bounds(r scenario.Record) (start, end int64) {
	parts := strings.Split(r.Key, ":")
	start, _ = strconv.ParseInt(parts[1], 10, 64)
	end, _ = strconv.ParseInt(parts[2], 10, 64)
	return start, end
}

// Kafka Streams has no window that starts before 0. For sliding ones it has the
// window from 0 in their place.
func windowsBeforeEpoch(c *comparison) {
	if c.Windows == "" {
		return
	}
	early := func(r scenario.Record) bool { return r.Time < c.Size }
	substitute := c.Windows == "sliding" && slices.ContainsFunc(c.In, func(in int) bool { return slices.ContainsFunc(c.output(in, scenario.Never), early) })
	c.both(func(records []scenario.Record) []scenario.Record {
		return where(records, func(r scenario.Record) bool {
			start, _ := bounds(r)
			return start > 0 || start == 0 && !substitute
		})
	})
}

// By default Millrace stamps a result with its window's last millisecond.
func resultTimestamps(c *comparison) {
	if !c.DefaultStamp {
		return
	}
	for i, r := range c.theirs {
		switch _, end := bounds(r); c.Windows {
		case "sliding":
			c.theirs[i].Time = end
		case "session":
			c.theirs[i].Time = end + c.Size
		default:
			c.theirs[i].Time = end - 1
		}
	}
}

// Kafka Streams' suppression lets a sliding window or a session go when the time
// is at the last millisecond that can still change it.
func suppressClosesEarly(c *comparison) {
	if c.Emit != "suppress" || c.Windows != "sliding" && c.Windows != "session" {
		return
	}
	early := map[string]bool{}
	for _, r := range c.theirs {
		_, last := bounds(r)
		if c.Windows == "session" {
			last += c.Size
		}
		if last+c.Scenario.Delay == c.operatorTime(r.Step) {
			early[r.Key] = true
		}
	}
	c.both(func(records []scenario.Record) []scenario.Record {
		return where(records, func(r scenario.Record) bool { return !early[r.Key] })
	})
}

// Kafka Streams emits a sliding window twice if it both ends at a record and
// starts just after another.
func slidingRepeats(c *comparison) {
	if c.Windows != "sliding" {
		return
	}
	c.theirs = slices.CompactFunc(c.theirs, func(a, b scenario.Record) bool {
		start, end := bounds(a)
		follows := func(r scenario.Record) bool { return r.Time == start-1 && strings.HasPrefix(a.Key, r.Key+":") }
		return a == b && a.Time == end && slices.ContainsFunc(c.In, func(in int) bool { return slices.ContainsFunc(c.output(in, a.Step), follows) })
	})
}

// A watermark follows the record that moves it, so unmatched records come after
// that step's pairs. What falls due in one step is in the same order only within
// a key, and for a join within one side of it.
func orderOfDueResults(c *comparison) {
	if c.Emit != "close" && c.Emit != "suppress" && (c.Op != scenario.JoinStreams || c.Join == "inner") {
		return
	}
	series := func(r scenario.Record) string {
		if key, _, windowed := strings.Cut(r.Key, ":"); windowed {
			return key
		}
		if input := c.unmatched(r); input >= 0 {
			return r.Key + strconv.Itoa(input)
		}
		return ""
	}
	c.both(func(records []scenario.Record) []scenario.Record {
		slices.SortStableFunc(records, func(a, b scenario.Record) int {
			if a.Step != b.Step {
				return a.Step - b.Step
			}
			return cmp.Compare(series(a), series(b))
		})
		return records
	})
}

// An operator of Kafka Streams goes by the highest timestamp that has reached it,
// and one of Millrace by the slowest of its sources. Where the two clocks have
// differed, results fall due in other steps. They must still be the same results,
// unless a record was behind either clock's grace.
func streamTime(c *comparison) {
	step := scenario.FirstDifference(c.theirs, c.ours)
	if !c.Timed() && c.Op != scenario.PunctuateEventTime || !c.clocksDiffered(step) {
		return
	}
	last := len(c.Scenario.Inputs) - 1
	slowest, fastest := c.clocks(last)
	settled := c.limit == scenario.Never && slowest == fastest && c.Scenario.Inputs[last].To == scenario.EverySource
	if !settled || c.Op == scenario.PunctuateEventTime || c.anyBehind() {
		c.end(step)
		return
	}
	c.both(func(records []scenario.Record) []scenario.Record {
		for i := range records {
			records[i].Step = min(records[i].Step, step)
		}
		slices.SortStableFunc(records[len(before(records, step)):], scenario.ByContent)
		return records
	})
}

// clocks returns the extremes of the times that either side could go by after a step.
func (c *comparison) clocks(step int) (slowest, fastest int64) {
	times := []int64{c.operatorTime(step)}
	if c.Op == scenario.CogroupWindow { // which has a time for each input
		times = []int64{highest(c.events(0, step)), highest(c.events(1, step))}
	}
	for _, source := range c.Scenario.Clocks(c.node) {
		times = append(times, c.sourceTime(source, step))
	}
	return slices.Min(times), slices.Max(times)
}

func (c *comparison) clocksDiffered(until int) bool {
	for step := range until + 1 {
		if slowest, fastest := c.clocks(step); slowest != fastest {
			return true
		}
	}
	return false
}

func (c *comparison) anyBehind() bool {
	for input := range c.In {
		for _, r := range c.events(input, scenario.Never) {
			if _, fastest := c.clocks(r.Step); r.Time < fastest-c.Scenario.Delay {
				return true
			}
		}
	}
	return false
}

// A Millrace store's clock stays behind the watermark, where there is one, so it
// can still have or accept what Kafka Streams has let expire.
func storeClock(c *comparison, step int) bool {
	if !c.Versioned && c.History == 0 || slices.ContainsFunc(c.Scenario.Clocks(c.node), func(source int) bool { return !c.Scenario.Watermarked(source) }) {
		return false
	}
	if c.Op == scenario.VersionedStore || c.Op == scenario.WindowStore || c.Op == scenario.SessionStore {
		cutoff := c.operatorTime(step) - c.History
		return slices.ContainsFunc(c.events(0, step), func(r scenario.Record) bool { return r.Time <= cutoff+scenario.Reach })
	}
	cutoff := highest(c.output(c.node, step)) - c.History
	return slices.ContainsFunc(during(c.ours, step), func(r scenario.Record) bool { return r.Time < cutoff })
}
