package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/millrace-streams/millrace/conformance/internal/scenario"
)

// A tally counts scenarios by their verdicts.
type tally struct {
	coverage
	differences int
	operators   map[string]*coverage
	named       map[string]int
}

type coverage struct{ scenarios, exact int }

func (c *coverage) add(v verdict) {
	c.scenarios++
	if v.exact() {
		c.exact++
	}
}

func newTally() *tally { return &tally{operators: map[string]*coverage{}, named: map[string]int{}} }

func (t *tally) add(s scenario.Scenario, v verdict) {
	t.coverage.add(v)
	variants := map[string]bool{}
	for _, n := range s.Nodes {
		variants[n.Variant()] = true
	}
	for variant := range variants {
		if t.operators[variant] == nil {
			t.operators[variant] = new(coverage)
		}
		t.operators[variant].add(v)
	}
	if v.difference != "" {
		t.differences++
		return
	}
	for name := range v.named {
		t.named[name]++
	}
}

func (t *tally) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "\n%-34s %9s %9s\n", "operator", "scenarios", "identical")
	for _, name := range slices.Sorted(maps.Keys(t.operators)) {
		fmt.Fprintf(&b, "%-34s %9d %9d\n", name, t.operators[name].scenarios, t.operators[name].exact)
	}
	fmt.Fprintf(&b, "\n%-34s %9s\n", "named difference", "scenarios")
	for _, r := range rules {
		fmt.Fprintf(&b, "%-34s %9d\n", r.name, t.named[r.name])
	}
	fmt.Fprintf(&b, "\n%d identical (%.1f%%), %d with only named differences\n",
		t.exact, 100*float64(t.exact)/float64(t.scenarios), t.scenarios-t.exact-t.differences)
	fmt.Fprintf(&b, "%d scenarios, %d differences\n", t.scenarios, t.differences)
	return b.String()
}
