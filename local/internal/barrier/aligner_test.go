package barrier

import (
	"slices"
	"testing"
)

func TestAlignerHoldsWhatFollowsABarrierUntilTheLastInputHasIt(t *testing.T) {
	var a Aligner[string]
	first, second, third := a.AddInput(), a.AddInput(), a.AddInput()
	for round := range 2 {
		if _, aligned := a.Arrive(second); aligned || a.Hold(first, "before") || !a.Hold(second, "a") {
			t.Fatalf("round %d: one barrier must block just its own input", round)
		}
		if _, aligned := a.Arrive(first); aligned || !a.Hold(first, "b") || !a.Hold(second, "c") || a.Hold(third, "before") {
			t.Fatalf("round %d: two barriers must block just their own inputs", round)
		}
		if held, aligned := a.Arrive(third); !aligned || !slices.Equal(held, []string{"a", "b", "c"}) {
			t.Fatalf("round %d: the last barrier gives %q, %v; want a, b and c", round, held, aligned)
		}
	}
}
