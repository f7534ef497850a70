package kafkastreams

import (
	"slices"
	"strings"

	"github.com/millrace-streams/millrace/conformance/internal/scenario"
)

// A rule is a known difference. It takes out of a comparison what that
// difference explains, and nothing else. docs/from-kafka-streams.md lists them all.
type rule struct {
	name  string
	apply func(*comparison)
}

// lateRecords has no function. The Java side diverts those records itself, and
// they are compared with Millrace's late stream.
const lateRecords = "late-records"

// Those that rewrite records come before those that end the comparison.
var rules = []rule{
	{lateRecords, nil},
	{"stream-tombstones", func(c *comparison) { c.theirs = c.passedOn(c.theirs) }},
	{"windows-before-1970", windowsBeforeEpoch},
	{"result-timestamps", resultTimestamps},
	{"suppress-closes-early", suppressClosesEarly},
	{"sliding-repeats", slidingRepeats},
	{"sliding-late-records", slidingLateRecords},
	{"unmatched-within-grace", unmatchedWithinGrace},
	{"unmatched-delayed", unmatchedDelayed},
	{"order-of-due-results", orderOfDueResults},
	{"redundant-deletes", redundantDeletes},
	{"foreign-key-races", foreignKeyRaces},
	{"stream-time", streamTime},
	{"closed-sessions", endIf(closedSessions)},
	{"matched-after-unmatched", endIf(matchedAfterUnmatched)},
	{"join-retention", endIf(joinRetention)},
	{"store-clock", endIf(storeClock)},
	{"forgotten-delete", endIf(forgottenDelete)},
	{"delete-moves-clock", endIf(deleteMovesClock)},
	{"versioned-join-old-value", endIf(versionedJoinOldValue)},
	{"initial-as-old-value", endIf(initialAsOldValue)},
	{"suppressed-old-value", endIf(suppressedOldValue)},
}

// endIf makes a rule of a cause that leaves the two sides in different states.
// If it explains the first step that differs, the node is compared up to there.
func endIf(explains func(c *comparison, step int) bool) func(*comparison) {
	return func(c *comparison) {
		if step := scenario.FirstDifference(c.theirs, c.ours); explains(c, step) {
			c.end(step)
		}
	}
}

func (c *comparison) end(step int) { c.theirs, c.ours = before(c.theirs, step), before(c.ours, step) }

// both rewrites each side.
func (c *comparison) both(rewrite func([]scenario.Record) []scenario.Record) {
	c.theirs, c.ours = rewrite(c.theirs), rewrite(c.ours)
}

// output returns what a node emitted in Kafka Streams, up to and including a step.
func (c *comparison) output(node, step int) []scenario.Record {
	return where(c.Theirs.Taps[scenario.Tap(node)], func(r scenario.Record) bool { return r.Step <= step })
}

// events is like output for an input that is a stream, without its late records.
func (c *comparison) events(input, step int) []scenario.Record {
	late := c.Theirs.Taps[scenario.LateTap(c.node, input)]
	return where(values(c.output(c.In[input], step)), func(r scenario.Record) bool { return !slices.Contains(late, r) })
}

// operatorTime returns the highest timestamp that has reached the node by a step.
func (c *comparison) operatorTime(step int) int64 {
	time := dawn
	for input := range c.In {
		time = max(time, highest(c.events(input, step)))
	}
	return time
}

// sourceTime returns the highest timestamp that a source has read by a step.
func (c *comparison) sourceTime(source, step int) int64 { return highest(c.output(source, step)) }

// dawn is before every timestamp.
const dawn int64 = -1 << 40

func highest(records []scenario.Record) int64 {
	time := dawn
	for _, r := range records {
		time = max(time, r.Time)
	}
	return time
}

func during(records []scenario.Record, step int) []scenario.Record {
	return where(records, func(r scenario.Record) bool { return r.Step == step })
}

func byKey(a, b scenario.Record) int { return strings.Compare(a.Key, b.Key) }
