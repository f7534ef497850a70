package scenario_test

import (
	"reflect"
	"slices"
	"testing"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/conformance/internal/scenario"
)

func TestSeedDecidesScenario(t *testing.T) {
	if !reflect.DeepEqual(scenario.Generate(1, 5), scenario.Generate(1, 5)) {
		t.Error("one seed gave two scenarios")
	}
	if reflect.DeepEqual(scenario.Generate(1, 5), scenario.Generate(2, 5)) {
		t.Error("two seeds gave one scenario")
	}
}

func TestShrinkLeavesOnlyTheCause(t *testing.T) {
	fails := func(s scenario.Scenario) bool {
		i := slices.IndexFunc(s.Nodes, func(n scenario.Node) bool { return n.Op == scenario.JoinStreams && n.Join == "inner" })
		return i >= 0 && slices.ContainsFunc(s.Run(millrace.Memory).Taps[scenario.Tap(i)], func(r scenario.Record) bool { return r.Key != "z" })
	}
	s := scenario.Generate(1, 0)
	for i := 1; len(s.Nodes) < 5 || !fails(s); i++ {
		s = scenario.Generate(1, i)
	}
	if small := scenario.Shrink(s, fails); len(small.Nodes) != 3 || len(small.Inputs) != 2 || !fails(small) {
		t.Errorf("want a join of two sources with a record each, got\n%v", small)
	}
}
