package flinkcep

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/conformance/internal/suite"
)

// This command saved the recording:
//
//	conformance/run --peer flink-cep --seed 2 --scenarios 1500 --record testdata/recorded.jsonl.gz
func recorded(t *testing.T) []Trial {
	t.Helper()
	trials, err := suite.Load[Trial]("testdata/recorded.jsonl.gz")
	if err != nil {
		t.Fatal(err)
	}
	return trials
}

func TestRecordedScenarios(t *testing.T) {
	named, identical := map[string]bool{}, map[string]bool{}
	for _, trial := range recorded(t) {
		v := judgeOn(trial, millrace.Memory)
		if v.Difference != "" {
			t.Errorf("scenario %d:\n%v%s", trial.Index, trial.Scenario, v.Difference)
		}
		for name := range v.Named {
			named[name] = true
		}
		for feature := range trial.Scenario.features() {
			identical[feature] = identical[feature] || v.Exact() && len(trial.Theirs.Matches) > 0
		}
	}
	for feature, ok := range identical {
		if !ok {
			t.Errorf("no scenario with a match and %s is identical", feature)
		}
	}
	for _, name := range ruleNames {
		if !named[name] {
			t.Errorf("no scenario shows %s", name)
		}
	}
}

// The rules must leave nothing uncompared.
func TestSpoiledMatchIsCaught(t *testing.T) {
	for _, trial := range recorded(t)[:300] {
		ours, theirs := predict(trial.Scenario, nil, Trace{}), trial.Theirs.Matches
		if len(theirs) == 0 || len(ours.Matches) == 0 {
			continue
		}
		for name, spoiled := range map[string][]string{
			"doubling":   slices.Concat(theirs, theirs[:1]),
			"restamping": slices.Concat(theirs[1:], []string{theirs[0] + "0"}),
		} {
			if trial.Theirs.Matches = spoiled; explain(trial, ours).Difference == "" {
				t.Errorf("scenario %d: %s %s is not caught", trial.Index, name, theirs[0])
			}
		}
	}
}

func TestEveryRuleIsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../docs/from-flink.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range ruleNames {
		if !strings.Contains(string(page), "| `"+name+"` |") {
			t.Errorf("docs/from-flink.md does not list %s", name)
		}
	}
}
