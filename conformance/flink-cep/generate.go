package flinkcep

import (
	"math/rand/v2"
	"slices"

	"github.com/millrace-streams/millrace"
)

// kinds is few enough for steps to compete for events.
const kinds = 4

type dice struct{ *rand.Rand }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

// kinds returns one, and now and then two.
func (d dice) kinds() int {
	if d.oneIn(5) {
		first := 1 << d.IntN(kinds)
		return first | 1<<d.IntN(kinds)
	}
	return 1 << d.IntN(kinds)
}

func generate(seed uint64, index int) Scenario {
	d := dice{rand.New(rand.NewPCG(seed, uint64(index)))}
	var s Scenario
	for s = d.pattern(); !s.valid(); {
		s = d.pattern()
	}
	s.Delay = d.Int64N(4)
	keys, now := []string{"x", "x", "x", "y"}[:3+d.IntN(2)], int64(10)
	for range 6 + d.IntN(16) {
		now += d.Int64N(3)
		e := Event{Key: keys[d.IntN(len(keys))], Time: now, Kinds: d.kinds(), Value: d.IntN(5)}
		if d.oneIn(5) {
			e.Time -= d.Int64N(5)
		}
		s.Events = append(s.Events, e)
	}
	return s
}

func (d dice) pattern() (s Scenario) {
	var takers []string
	for i := range 1 + d.IntN(3) + d.IntN(3) {
		step := Step{Name: string(rune('a' + i)), Where: d.kinds()}
		if i > 0 {
			step.Contiguity = []millrace.Contiguity{
				millrace.FollowedBy, millrace.FollowedBy, millrace.FollowedBy, millrace.Next, millrace.Next,
				millrace.FollowedByAny, millrace.NotFollowedBy, millrace.NotFollowedBy, millrace.NotNext,
			}[d.IntN(9)]
		}
		// Negations next to repeats have the rarest cases.
		if i > 0 && s.Steps[i-1].Greedy && d.oneIn(2) {
			step.Contiguity = millrace.NotNext
		}
		if !step.negates() {
			takers = append(takers, step.Name)
			if i > 0 && s.Steps[i-1].Contiguity == millrace.NotFollowedBy && d.oneIn(2) {
				step.UpTo = 2 + d.IntN(2)
			} else {
				d.quantify(&step)
			}
		}
		if d.oneIn(6) {
			step.Above = takers[d.IntN(len(takers))]
		}
		s.Steps = append(s.Steps, step)
	}
	if !d.oneIn(3) {
		s.Within = 1 + d.Int64N(14)
	}
	if d.oneIn(2) {
		s.Skip = millrace.SkipToNext + millrace.SkipStrategy(d.IntN(4))
	}
	if s.Skip >= millrace.SkipToFirst {
		s.SkipStep = takers[d.IntN(len(takers))]
	}
	return s
}

func (d dice) quantify(step *Step) {
	step.Optional = d.oneIn(5)
	switch d.IntN(8) {
	case 0:
		step.Times = 2 + d.IntN(2)
	case 1:
		step.Times = 1 + d.IntN(2)
		step.UpTo = step.Times + 1 + d.IntN(2)
	case 2, 3:
		if step.Times, step.OrMore = 1+d.IntN(4)/3, true; d.oneIn(3) {
			step.Until = d.kinds()
		}
	default:
		return
	}
	step.Consecutive = d.oneIn(4)
	step.Combinations = !step.Consecutive && d.oneIn(6)
	step.Greedy = !step.Combinations && step.room(step.least()) && d.oneIn(3)
	if d.oneIn(6) {
		step.SumBelow = 3 + d.IntN(6)
	}
}

// valid reports whether both systems take the pattern, and it is small enough.
func (s Scenario) valid() bool {
	takes := func(name string) int {
		return slices.IndexFunc(s.Steps, func(step Step) bool { return step.Name == name && !step.negates() })
	}
	if len(s.Steps) == 0 || s.Steps[0].negates() || s.SkipStep != "" && takes(s.SkipStep) < 0 {
		return false
	}
	explosive := 0
	for i, step := range s.Steps {
		if step.Combinations {
			explosive++
		}
		if step.Above != "" && takes(step.Above) < 0 || i > 0 && step.negates() && s.Steps[i-1].Optional {
			return false
		}
		// Flink refuses an optional step straight after a greedy one. A negation between them gets past that check.
		if before := s.takerBefore(i); step.Optional && before >= 0 && s.Steps[before].Greedy {
			return false
		}
	}
	last := s.takerBefore(len(s.Steps))
	end := s.Steps[last]
	waits := end.Greedy && end.OrMore && !end.Consecutive && end.Until == 0 ||
		slices.ContainsFunc(s.Steps[last:], func(step Step) bool { return step.Contiguity == millrace.NotFollowedBy })
	return explosive < 2 && (s.Within > 0 || !waits)
}

// takerBefore returns the last step before one that is no negation, or -1.
func (s Scenario) takerBefore(step int) int {
	for step--; step >= 0 && s.Steps[step].negates(); {
		step--
	}
	return step
}

// features returns what the report counts the scenario under.
func (s Scenario) features() map[string]bool {
	found := map[string]bool{
		[]string{"no skip", "skip to next", "skip past last", "skip to first", "skip to last"}[s.Skip]: true,
	}
	for i, step := range s.Steps {
		for feature, has := range map[string]bool{
			[]string{"followed by", "next", "followed by any", "not followed by", "not next"}[step.Contiguity]: i > 0,

			"times": step.Times > 1 && !step.room(step.Times), "times in a range": step.UpTo > 0, "times or more": step.OrMore,
			"optional": step.Optional, "greedy": step.Greedy, "consecutive": step.Consecutive, "combinations": step.Combinations,
			"until": step.Until != 0, "condition on earlier steps": step.Above != "" || step.SumBelow > 0, "within": s.Within > 0,
		} {
			if has {
				found[feature] = true
			}
		}
	}
	return found
}

// smaller returns the scenarios that lack one event or step.
func (s Scenario) smaller() (all []Scenario) {
	for i := range s.Steps {
		cut := s
		if cut.Steps = slices.Delete(slices.Clone(s.Steps), i, i+1); cut.valid() {
			all = append(all, cut)
		}
	}
	for i := range s.Events {
		cut := s
		cut.Events = slices.Delete(slices.Clone(s.Events), i, i+1)
		all = append(all, cut)
	}
	return all
}
