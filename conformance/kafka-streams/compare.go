package main

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/conformance/internal/scenario"
)

// A trial is a scenario with what Kafka Streams made of it.
type trial struct {
	Index    int               `json:"index"`
	Scenario scenario.Scenario `json:"scenario"`
	Theirs   scenario.Trace    `json:"theirs"`
}

// A verdict has the named differences that a trial showed, and describes the
// first that has no name.
type verdict struct {
	named      map[string]bool
	difference string
}

func (v verdict) exact() bool { return v.difference == "" && len(v.named) == 0 }

// judge runs the scenario on each backend.
func (t trial) judge() verdict {
	v := verdict{named: map[string]bool{}}
	for _, backend := range []millrace.Backend{millrace.Memory, millrace.LSM} {
		if difference := t.compare(t.Scenario.Run(backend), v.named); difference != "" {
			v.difference = fmt.Sprintf("on the %v backend, %s", backend, difference)
			break
		}
	}
	return v
}

// never is the step at which equal outputs differ.
const never = math.MaxInt

// compare adds to named the rules that it takes to reconcile ours with the trial,
// and describes what is left. Each node is compared for as long as its inputs
// have been the same on both sides.
func (t trial) compare(ours scenario.Trace, named map[string]bool) (difference string) {
	if t.Theirs.Error != "" || ours.Error != "" {
		return fmt.Sprintf("a run failed\n  Kafka Streams: %s\n  Millrace: %s", t.Theirs.Error, ours.Error)
	}
	parted := make([]int, len(t.Scenario.Nodes))
	for i, n := range t.Scenario.Nodes {
		limit := never
		for _, in := range n.In {
			limit = min(limit, parted[in])
		}
		c := &comparison{trial: t, Node: n, node: i, limit: limit, theirs: before(t.Theirs.Taps[scenario.Tap(i)], limit), ours: before(ours.Taps[scenario.Tap(i)], limit)}
		parted[i] = min(limit, firstDifference(c.passedOn(c.theirs), c.ours))

		for input := range n.In {
			name := scenario.LateTap(i, input)
			theirs, ours := before(t.Theirs.Taps[name], limit), before(ours.Taps[name], limit)
			if len(theirs) > 0 {
				named[lateRecords] = true
			}
			if step := firstDifference(theirs, ours); step != never {
				return describe("the late records of node "+scenario.Tap(i), step, theirs, ours)
			}
		}
		if step := c.reconcile(named); step != never {
			return describe("node "+scenario.Tap(i), step, c.theirs, c.ours)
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
		if firstDifference(c.theirs, c.ours) == never {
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
	return firstDifference(c.theirs, c.ours)
}

// passedOn returns the part of Kafka Streams' output that the next node is given.
func (c *comparison) passedOn(theirs []scenario.Record) []scenario.Record {
	if c.Op == scenario.Stream || c.Op == scenario.ToStream {
		return values(theirs)
	}
	return theirs
}

func firstDifference(a, b []scenario.Record) int {
	for i := range max(len(a), len(b)) {
		switch {
		case i == len(a):
			return b[i].Step
		case i == len(b):
			return a[i].Step
		case a[i] != b[i]:
			return min(a[i].Step, b[i].Step)
		}
	}
	return never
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

func describe(what string, step int, theirs, ours []scenario.Record) string {
	list := func(records []scenario.Record) string {
		var b strings.Builder
		for i, r := range records {
			if i == 0 || r.Step != records[i-1].Step {
				fmt.Fprintf(&b, " [%d]", r.Step)
			}
			fmt.Fprint(&b, " ", r)
		}
		return b.String()
	}
	return fmt.Sprintf("there is a difference in %s at step %d\n  Kafka Streams:%s\n  Millrace:     %s", what, step, list(theirs), list(ours))
}
