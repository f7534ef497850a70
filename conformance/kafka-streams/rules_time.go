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
	start, _ = strconv.ParseInt(parts[len(parts)-2], 10, 64)
	end, _ = strconv.ParseInt(parts[len(parts)-1], 10, 64)
	return start, end
}

// innerKey returns the key of a window's result without its bounds.
func innerKey(r scenario.Record) string {
	parts := strings.Split(r.Key, ":")
	return strings.Join(parts[:len(parts)-2], ":")
}

// Kafka Streams has no window that starts before 0. For sliding ones it has the
// window from 0 in their place, and updates the others in another order for a
// record in that one.
func windowsBeforeEpoch(c *comparison) {
	if c.Windows == "" {
		return
	}
	early := func(r scenario.Record) bool { return r.Time < c.Size }
	substitute := c.Windows == "sliding" && slices.ContainsFunc(c.In, func(in int) bool { return slices.ContainsFunc(c.output(in, scenario.Never), early) })
	c.both(func(records []scenario.Record) []scenario.Record {
		for step := range c.Scenario.Inputs {
			if substitute && c.Emit == "update" && slices.ContainsFunc(c.In, func(in int) bool { return slices.ContainsFunc(during(c.output(in, step), step), early) }) {
				slices.SortStableFunc(records[len(before(records, step)):len(before(records, step+1))], byKey)
			}
		}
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
		case "sliding", "session":
			c.theirs[i].Time = end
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
	for i := len(c.theirs) - 1; i > 0; i-- {
		a := c.theirs[i]
		start, end := bounds(a)
		if a != c.theirs[i-1] || a.Time != end {
			continue
		}
		follows := func(r scenario.Record) bool { return r.Time == start-1 && r.Key == innerKey(a) }
		same := func(r scenario.Record) bool { return r == a }
		// A record that adds nothing repeats a result on both sides.
		if len(where(c.theirs, same)) > len(where(c.ours, same)) &&
			slices.ContainsFunc(c.In, func(in int) bool { return slices.ContainsFunc(c.output(in, a.Step), follows) }) {
			c.theirs = slices.Delete(c.theirs, i, i+1)
		}
	}
}

// Kafka Streams makes a sliding window from its neighbours, and does not keep up
// those that have closed. So after a record from beyond the grace, that key's
// windows which hold it or start just after it can be missing or leave it out.
func slidingLateRecords(c *comparison) {
	if c.Windows != "sliding" {
		return
	}
	for input := range c.In {
		for _, late := range c.events(input, scenario.Never) {
			if late.Time >= c.operatorTime(late.Step)-c.Scenario.Delay {
				continue
			}
			c.both(func(records []scenario.Record) []scenario.Record {
				return where(records, func(r scenario.Record) bool {
					start, end := bounds(r)
					return r.Step < late.Step || innerKey(r) != late.Key || start > late.Time+1 || end < late.Time
				})
			})
		}
	}
}

// Kafka Streams merges a record from beyond the grace with a session that has
// closed, if its store still has it.
func closedSessions(c *comparison, step int) bool {
	if c.Windows != "session" {
		return false
	}
	var events []scenario.Record
	for input := range c.In {
		events = append(events, c.events(input, step)...)
	}
	return slices.ContainsFunc(events, func(r scenario.Record) bool {
		_, fastest := c.clocks(r.Step)
		return slices.ContainsFunc(events, func(old scenario.Record) bool {
			near := old.Key == r.Key && old.Step < r.Step && r.Time-c.Size <= old.Time && old.Time <= r.Time+c.Size
			return near && old.Time+c.Size < fastest-c.Scenario.Delay && !c.prolonged(events, old, r.Step, fastest-c.Scenario.Delay)
		})
	})
}

// prolonged reports whether the records before a step that were on time keep the
// session of one of them open at a watermark.
func (c *comparison) prolonged(events []scenario.Record, r scenario.Record, step int, watermark int64) bool {
	end := r.Time
	for _, e := range slices.SortedFunc(slices.Values(events), func(a, b scenario.Record) int { return cmp.Compare(a.Time, b.Time) }) {
		if _, fastest := c.clocks(e.Step); e.Key == r.Key && e.Step < step && e.Time <= end+c.Size && e.Time >= fastest-c.Scenario.Delay {
			end = max(end, e.Time)
		}
	}
	return end+c.Size >= watermark
}

// A watermark follows the record that moves it, so unmatched records come after
// that step's pairs. What falls due in one step is in the same order only within
// a key, and for a join within one side of it.
func orderOfDueResults(c *comparison) {
	if c.Emit != "close" && c.Emit != "suppress" && (c.Op != scenario.JoinStreams || c.Join == "inner") {
		return
	}
	series := func(r scenario.Record) string {
		if c.Windows != "" {
			return innerKey(r)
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
	for later := step; settled && later <= last; later++ {
		settled = !joinRetention(c, later)
	}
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
	// A punctuation of Kafka Streams goes by every source of its task, even one
	// that it meets only downstream.
	if c.Op == scenario.PunctuateEventTime {
		for _, source := range c.Scenario.Sources(len(c.Scenario.Nodes) - 1) {
			if !slices.Contains(c.Scenario.Clocks(c.node), source) && c.sourceTime(source, until) > dawn {
				return true
			}
		}
	}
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

// A delete moves the clock of Kafka Streams' window store as a put does, though
// not that of its session store. Millrace has one store for both.
func deleteMovesClock(c *comparison, step int) bool {
	if c.Op != scenario.WindowStore || len(during(c.ours, step)) <= len(during(c.theirs, step)) {
		return false
	}
	put, deleted := dawn, dawn
	for _, r := range c.events(0, step) {
		switch start, writes, deletes := c.WindowWrite(r.Time, r.Value.Value); {
		case deletes:
			deleted = max(deleted, start)
		case writes:
			put = max(put, start)
		}
	}
	return deleted > put
}
