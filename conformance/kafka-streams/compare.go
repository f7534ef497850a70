package kafkastreams

import (
	"fmt"
	"slices"

	"github.com/millrace-streams/millrace/conformance/internal/scenario"
	"github.com/millrace-streams/millrace/conformance/internal/suite"
)

// A trial is a scenario with what Kafka Streams made of it.
type trial suite.Trial[scenario.Trace]

// compare adds to named the rules that it takes to reconcile ours with the trial,
// and describes what is left. Each node is compared for as long as its inputs
// have been the same on both sides.
func (t trial) compare(ours scenario.Trace, named map[string]bool) (difference string) {
	if t.Theirs.Error != "" || ours.Error != "" {
		return fmt.Sprintf("a run failed\n  Kafka Streams: %s\n  Millrace: %s", t.Theirs.Error, ours.Error)
	}
	parted := make([]int, len(t.Scenario.Nodes))
	for i, n := range t.Scenario.Nodes {
		limit := scenario.Never
		for _, in := range n.In {
			limit = min(limit, parted[in])
		}
		c := &comparison{trial: t, Node: n, node: i, limit: limit, theirs: before(t.Theirs.Taps[scenario.Tap(i)], limit), ours: before(ours.Taps[scenario.Tap(i)], limit)}
		parted[i] = min(limit, scenario.FirstDifference(c.passedOn(c.theirs), c.ours))

		for input := range n.In {
			name := scenario.LateTap(i, input)
			theirs, ours := before(t.Theirs.Taps[name], limit), before(ours.Taps[name], limit)
			if len(theirs) > 0 {
				named[lateRecords] = true
			}
			if step := scenario.FirstDifference(theirs, ours); step != scenario.Never {
				return scenario.Describe("the late records of node "+scenario.Tap(i), step, "Kafka Streams", theirs, ours)
			}
		}
		if step := c.reconcile(named); step != scenario.Never {
			return scenario.Describe("node "+scenario.Tap(i), step, "Kafka Streams", c.theirs, c.ours)
		}
	}
	return ""
}

// A comparison is the two outputs of one node, whose inputs were the same.
type comparison struct {
	trial
	scenario.Node
	node         int
	limit        int // the step at which the inputs part
	theirs, ours []scenario.Record
}

// reconcile applies rules until the outputs are equal, and otherwise returns the
// step at which they part.
func (c *comparison) reconcile(named map[string]bool) int {
	for _, r := range rules {
		if scenario.FirstDifference(c.theirs, c.ours) == scenario.Never {
			break
		}
		theirs, ours := slices.Clone(c.theirs), slices.Clone(c.ours)
		if r.apply != nil {
			r.apply(c)
		}
		if !slices.Equal(theirs, c.theirs) || !slices.Equal(ours, c.ours) {
			named[r.name] = true
		}
	}
	return scenario.FirstDifference(c.theirs, c.ours)
}

// passedOn returns the part of Kafka Streams' output that the next node is given.
func (c *comparison) passedOn(theirs []scenario.Record) []scenario.Record {
	if c.Op == scenario.Stream || c.Op == scenario.ToStream {
		return values(theirs)
	}
	return theirs
}

// where returns a copy of the records that pass a test.
func where(records []scenario.Record, keep func(scenario.Record) bool) []scenario.Record {
	return slices.DeleteFunc(slices.Clone(records), func(r scenario.Record) bool { return !keep(r) })
}

func before(records []scenario.Record, step int) []scenario.Record {
	return where(records, func(r scenario.Record) bool { return r.Step < step })
}

func values(records []scenario.Record) []scenario.Record {
	return where(records, func(r scenario.Record) bool { return r.Value.Present })
}
