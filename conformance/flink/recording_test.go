package flink

import (
	"slices"
	"strings"
	"testing"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/conformance/internal/scenario"
	"github.com/millrace-streams/millrace/conformance/internal/suite"
)

// This command saved the recording:
//
//	conformance/run --peer flink --seed 2 --scenarios 300 --record testdata/recorded.jsonl.gz
func TestRecordedScenarios(t *testing.T) {
	named, identical := map[string]bool{}, map[string]bool{}
	for _, trial := range Suite.Recorded(t) {
		v := Suite.Judge(trial)
		if v.Difference != "" {
			t.Errorf("scenario %d:\n%v%s", trial.Index, trial.Scenario, v.Difference)
		}
		for name := range v.Named {
			named[name] = true
		}
		// Every session has another end in Flink.
		if n := operator(trial.Scenario); n.Windows != "session" {
			emitted := len(trial.Theirs[0].Taps[scenario.Tap(len(n.In))]) > 0
			identical[n.Variant()] = identical[n.Variant()] || v.Exact() && emitted
		}
	}
	for variant, ok := range identical {
		if !ok {
			t.Errorf("no scenario with output from %s is identical", variant)
		}
	}
	for _, name := range Suite.Rules {
		if !named[name] {
			t.Errorf("no scenario shows %s", name)
		}
	}
}

func TestMovedBoundaryIsCaught(t *testing.T) {
	delay := func(s *scenario.Scenario, _ *scenario.Node) *int64 { return &s.Delay }
	size := func(_ *scenario.Scenario, n *scenario.Node) *int64 { return &n.Size }
	offset := func(_ *scenario.Scenario, n *scenario.Node) *int64 { return &n.Offset }
	lateness := func(_ *scenario.Scenario, n *scenario.Node) *int64 { return &n.Lateness }
	before := func(_ *scenario.Scenario, n *scenario.Node) *int64 { return &n.Before }
	after := func(_ *scenario.Scenario, n *scenario.Node) *int64 { return &n.After }
	Suite.CheckMoved(t, []suite.Boundary{
		{Name: "the start of a tumbling window", Variant: "window tumbling", Setting: offset},
		{Name: "the firing of a tumbling window", Variant: "window tumbling", Setting: delay},
		{Name: "the lateness of a tumbling window", Variant: "window tumbling", Setting: lateness},
		{Name: "the start of a hopping window", Variant: "window hopping", Setting: offset},
		{Name: "the firing of a hopping window", Variant: "window hopping", Setting: delay},
		{Name: "the lateness of a hopping window", Variant: "window hopping", Setting: lateness},
		{Name: "the gap of a session", Variant: "window session", Setting: size},
		{Name: "the firing of a session", Variant: "window session", Setting: delay},
		{Name: "the lateness of a session", Variant: "window session", Setting: lateness},
		{Name: "the firing of a timer", Variant: "timers", Setting: delay},
		{Name: "the start of a join's interval", Variant: "joinStreams", Setting: before},
		{Name: "the end of a join's interval", Variant: "joinStreams", Setting: after},
		{Name: "the lateness of a join's records", Variant: "joinStreams", Setting: delay},
		{Name: "the release of a temporal join's records", Variant: "joinTableWaiting", Setting: delay},
	})
}

func TestEveryRuleIsDocumented(t *testing.T) { Suite.CheckDocumented(t) }

// The rules must leave nothing uncompared: whichever of Millrace's results is
// lost, doubled, changed or delayed, the difference shows.
func TestSpoiledResultIsCaught(t *testing.T) {
	type records = []scenario.Record
	faults := map[string]func(r scenario.Record) records{
		"losing":     func(scenario.Record) records { return nil },
		"doubling":   func(r scenario.Record) records { return records{r, r} },
		"changing":   func(r scenario.Record) records { r.Value.Value++; return records{r} },
		"restamping": func(r scenario.Record) records { r.Time++; return records{r} },
		"delaying":   func(r scenario.Record) records { r.Step++; return records{r} },
	}
	for _, trial := range Suite.Recorded(t) {
		ours := trial.Scenario.Run(millrace.Memory)
		for tap, results := range ours.Taps {
			if !strings.HasPrefix(tap, scenario.Tap(len(trial.Scenario.Nodes)-1)) {
				continue
			}
			i := trial.Index % len(results)
			for name, spoil := range faults {
				ours.Taps[tap] = slices.Concat(results[:i], spoil(results[i]), results[i+1:])
				if compare(trial, ours, map[string]bool{}) == "" {
					t.Errorf("scenario %d: %s %v is not caught", trial.Index, name, results[i])
				}
			}
			ours.Taps[tap] = results
		}
	}
}
