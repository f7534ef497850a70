package main

import (
	"compress/gzip"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/conformance/internal/scenario"
)

// recorded returns the trials that this command saved:
//
//	conformance/run --seed 2 --scenarios 400 --record testdata/recorded.jsonl.gz
func recorded(t *testing.T) (trials []trial) {
	t.Helper()
	file, err := os.Open("testdata/recorded.jsonl.gz")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = file.Close() })
	text, err := gzip.NewReader(file)
	if err != nil {
		t.Fatal(err)
	}
	for lines := json.NewDecoder(text); lines.More(); {
		var next trial
		if err := lines.Decode(&next); err != nil {
			t.Fatal(err)
		}
		trials = append(trials, next)
	}
	return trials
}

func TestRecordedScenarios(t *testing.T) {
	total, identical := newTally(), map[scenario.Op]bool{}
	for _, trial := range recorded(t) {
		v := trial.judge()
		if v.difference != "" {
			t.Errorf("scenario %d:\n%v%s", trial.Index, trial.Scenario, v.difference)
		}
		total.add(trial.Scenario, v)
		for i, n := range trial.Scenario.Nodes {
			identical[n.Op] = identical[n.Op] || v.exact() && len(trial.Theirs.Taps[scenario.Tap(i)]) > 0
		}
	}
	for _, op := range scenario.Ops() {
		if !identical[op] {
			t.Errorf("no scenario with output from %s is identical", op)
		}
	}
	if total.exact*3 < total.scenarios*2 {
		t.Errorf("fewer than two thirds of the scenarios are identical:%v", total)
	}
}

// Millrace alone gets a setting that is 1 ms off, as if its boundary were.
func TestMovedBoundaryIsCaught(t *testing.T) {
	size := func(_ *scenario.Scenario, n *scenario.Node) *int64 { return &n.Size }
	history := func(_ *scenario.Scenario, n *scenario.Node) *int64 { return &n.History }
	delay := func(s *scenario.Scenario, _ *scenario.Node) *int64 { return &s.Delay }
	trials := recorded(t)
	for _, boundary := range []struct {
		name, variant string
		setting       func(*scenario.Scenario, *scenario.Node) *int64
	}{
		{"the close of a tumbling window", "window tumbling", delay},
		{"the close of a hopping window", "window hopping", delay},
		{"the close of a sliding window", "window sliding", delay},
		{"the gap of a session", "window session", size},
		{"the start of a join's interval", "joinStreams", func(_ *scenario.Scenario, n *scenario.Node) *int64 { return &n.Before }},
		{"the end of a join's interval", "joinStreams", func(_ *scenario.Scenario, n *scenario.Node) *int64 { return &n.After }},
		{"the grace of a table join", "joinTableGrace", size},
		{"the limit of a suppression", "suppress", size},
		{"the history of a versioned table", "table versioned", history},
		{"the history of a versioned store", "versionedStore", history},
	} {
		for _, by := range []int64{-1, 1} {
			caught := slices.ContainsFunc(trials, func(trial trial) bool {
				moved := trial.Scenario
				moved.Nodes = slices.Clone(moved.Nodes)
				i := slices.IndexFunc(moved.Nodes, func(n scenario.Node) bool { return strings.HasPrefix(n.Variant(), boundary.variant) })
				if i < 0 {
					return false
				}
				*boundary.setting(&moved, &moved.Nodes[i]) += by
				// A topology that is refused shows nothing about the comparison.
				ours := moved.Run(millrace.Memory)
				return ours.Error == "" && trial.compare(ours, map[string]bool{}) != ""
			})
			if !caught {
				t.Errorf("moving %s by %+d ms is not caught", boundary.name, by)
			}
		}
	}
}

func TestEveryRuleIsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../docs/from-kafka-streams.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, r := range rules {
		if !strings.Contains(string(page), "| `"+r.name+"` |") {
			t.Errorf("docs/from-kafka-streams.md does not list %s", r.name)
		}
	}
}
