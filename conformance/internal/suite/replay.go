package suite

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/conformance/internal/scenario"
)

// These are the checks that each peer's tests make of its recording.

// Recorded returns the trials that were saved in the working directory's testdata.
func (Suite[A]) Recorded(t *testing.T) []Trial[A] {
	t.Helper()
	trials, err := Load[Trial[A]]("testdata/recorded.jsonl.gz")
	if err != nil {
		t.Fatal(err)
	}
	return trials
}

// A Boundary is a setting of the operators whose [scenario.Node.Variant] has a prefix.
type Boundary struct {
	Name, Variant string
	Setting       func(*scenario.Scenario, *scenario.Node) *int64
}

// CheckMoved gives Millrace alone settings that are 1 ms off, as if its boundaries
// were, and expects the recording to show each.
func (s Suite[A]) CheckMoved(t *testing.T, boundaries []Boundary) {
	t.Helper()
	trials := s.Recorded(t)
	for _, b := range boundaries {
		for _, by := range []int64{-1, 1} {
			caught := slices.ContainsFunc(trials, func(trial Trial[A]) bool {
				moved := trial.Scenario
				moved.Nodes = slices.Clone(moved.Nodes)
				i := slices.IndexFunc(moved.Nodes, func(n scenario.Node) bool { return strings.HasPrefix(n.Variant(), b.Variant) })
				if i < 0 {
					return false
				}
				*b.Setting(&moved, &moved.Nodes[i]) += by
				// A topology that is refused shows nothing about the comparison.
				ours := moved.Run(millrace.Memory)
				return ours.Error == "" && s.Compare(trial, ours, map[string]bool{}) != ""
			})
			if !caught {
				t.Errorf("moving %s by %+d ms is not caught", b.Name, by)
			}
		}
	}
}

// CheckDocumented expects the peer's page in docs to list every rule.
func (s Suite[A]) CheckDocumented(t *testing.T) {
	t.Helper()
	path := "docs/from-" + s.Name + ".md"
	page, err := os.ReadFile("../../" + path)
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range s.Rules {
		if !strings.Contains(string(page), "| `"+name+"` |") {
			t.Errorf("%s does not list %s", path, name)
		}
	}
}
