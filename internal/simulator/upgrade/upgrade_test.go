package upgrade

import (
	"flag"
	"fmt"
	"maps"
	"strings"
	"sync/atomic"
	"testing"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	scale     = flag.Uint64("scale", 1, "how many times the usual number of seeds to run; .ci/run gives 4, and above that every series runs on Kafka")
)

// A job is one application on some runtime, with its state and its output.
type job interface {
	// runHalf processes the first half of each input, and stops.
	runHalf(d design)

	// finish processes the rest of each input, and its end. It returns a refusal to start.
	finish(d design, dropUnclaimed bool) error

	// table returns the rows that an output topic has been left with.
	table(output string) rows
}

// testSeeds checks some scenarios, of which a fair share must be of each outcome.
func testSeeds(t *testing.T, seeds uint64, newJob func(*testing.T, scenario) job) {
	t.Parallel()
	var resumed, refused atomic.Uint64
	t.Cleanup(func() {
		t.Logf("%d resumed, %d refused", resumed.Load(), refused.Load())
		if ran := resumed.Load() + refused.Load(); ran >= 12 && (resumed.Load() < ran/2 || refused.Load() == 0) {
			t.Errorf("the scenarios are too one-sided to show much")
		}
	})
	for seed := *firstSeed; seed < *firstSeed+seeds**scale; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			s := newScenario(seed)
			defer func() {
				if t.Failed() {
					t.Logf("edits: %s\nbefore:\n%s\nafter:\n%s", strings.Join(s.edits, "; "), s.before.build("").Describe(), s.after.build("").Describe())
				}
			}()
			if s.check(t, newJob(t, s)) {
				resumed.Add(1)
			} else {
				refused.Add(1)
			}
		})
	}
}

// check reports whether the edited topology was allowed to start.
func (s scenario) check(t *testing.T, j job) (resumed bool) {
	j.runHalf(s.before)
	ran, refusal := s.after, j.finish(s.after, s.drops)
	if refusal != nil {
		// In a topic, records that were on their way are a reason too.
		if s.mustResume && !strings.Contains(refusal.Error(), "still holds records") {
			t.Fatalf("refused: %v", refusal)
		}
		// If the refusal has changed nothing, the old topology ends as if it had never stopped.
		ran = s.before
		if err := j.finish(ran, false); err != nil {
			t.Fatalf("after the refusal %q, the old topology fails: %v", refusal, err)
		}
		for output := range s.after.model(s.seed) {
			if _, old := ran.model(s.seed)[output]; !old && len(j.table(output)) > 0 {
				t.Errorf("the refused topology has written %v to %s", j.table(output), output)
			}
		}
	}
	for output, want := range ran.model(s.seed) {
		if got := j.table(output); !maps.Equal(got, want) {
			t.Errorf("%s ends as %v, want %v; refusal: %v", output, got, want, refusal)
		}
	}
	return refusal == nil
}

// half returns the first half of a source's records, or those that a job which has
// run on the first halves of a design has yet to get.
func (s scenario) half(n node, first bool) []record {
	switch all := inputOf(s.seed, n); {
	case first:
		return all[:perTopic/2]
	case s.before.index(n.id) >= 0:
		return all[perTopic/2:]
	default:
		return all
	}
}
