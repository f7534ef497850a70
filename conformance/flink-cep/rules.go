package flinkcep

import (
	"slices"

	"github.com/millrace-streams/millrace"
)

// The known differences, which docs/from-flink.md explains.
const (
	repeatedTimeouts        = "repeated-timeouts"
	matchesTimeOut          = "matches-time-out"
	choiceOfMatch           = "choice-of-match"
	heldAtTheEnd            = "held-at-the-end"
	greedyLastStep          = "greedy-last-step"
	greedyByCondition       = "greedy-by-condition"
	greedyBeforeNotNext     = "greedy-before-not-next"
	negationAtTheLastStep   = "negation-at-the-last-step"
	negationAfterARange     = "negation-after-a-range"
	negationOutlivesItsStep = "negation-outlives-its-step"
	negationsInARow         = "negations-in-a-row"
	notNextOfItself         = "not-next-of-itself"
	absenceAfterARepeat     = "absence-after-a-repeat"
)

var ruleNames = []string{
	repeatedTimeouts, matchesTimeOut, choiceOfMatch, heldAtTheEnd, greedyLastStep, greedyByCondition, greedyBeforeNotNext,
	negationAtTheLastStep, negationAfterARange, negationOutlivesItsStep, negationsInARow, notNextOfItself, absenceAfterARepeat,
}

// rules say which of them a model follows Flink in.
type rules map[string]bool

// choose returns the waiting match to emit next. Flink may take any with the first start.
func (m *model) choose(time int64) int {
	if !m.rules[choiceOfMatch] || len(m.Matches) >= len(m.theirs) {
		return 0
	}
	return max(0, slices.IndexFunc(m.waiting, func(p partial) bool {
		return p.first == m.waiting[0].first && m.line(p, time) == m.theirs[len(m.Matches)]
	}))
}

// greedyWants reports whether a greedy step keeps an event from the steps after it.
func (m *model) greedyWants(p partial, step, e int) bool {
	switch {
	case !m.Steps[step].Greedy:
		return false
	case !m.rules[greedyByCondition]:
		return m.takes(step, p, e)
	}
	return m.holds(step, p, e) && !slices.Contains(p.unguarded, step) && (p.passed > 0 || !m.until(step, e))
}

// leftBehind reports whether a step is closed because the greedy one before it wants the
// event. after is what p becomes.
func (m *model) leftBehind(after *partial, p partial, step, e int) bool {
	greedy := m.takerBefore(step)
	if step == p.step || greedy < 0 {
		return false
	}
	if p.passed == 0 && m.until(greedy, e) {
		after.unguarded = append(slices.Clip(after.unguarded), greedy)
	}
	notNext := slices.ContainsFunc(m.negationsAfter(greedy), func(n int) bool { return m.Steps[n].Contiguity == millrace.NotNext })
	return m.greedyWants(p, greedy, e) && (!notNext || p.passed == 0 || !m.rules[greedyBeforeNotNext])
}

// forbidden reports whether a negation closes a step of p at an event.
func (m *model) forbidden(p partial, step, e int) bool {
	if m.notNext(p, e) {
		return true
	}
	if p.passed == 0 { // Until it has passed an event, Flink has one state for all the steps.
		return slices.ContainsFunc(p.open, func(other int) bool { return m.notFollowedBy(p, other, e) })
	}
	return m.notFollowedBy(p, step, e)
}

func (m *model) notFollowedBy(p partial, step, e int) bool {
	negations := m.negationsAfter(p.step)
	pastLeast := step == p.step && m.Steps[step].UpTo > 0 && len(p.taken[step]) >= m.Steps[step].least()
	switch {
	case m.rules[negationAfterARange] && pastLeast && p.passed > 0:
		negations = nil
	case !m.rules[negationsInARow]:
	case step == p.step:
		negations = negations[:min(len(negations), 1)]
	case m.greedyWants(p, max(p.step, 0), e):
		negations = nil
	case step == m.end() && m.takerBefore(step) == p.step:
		negations = negations[max(len(negations)-1, 0):]
	default:
		negations = slices.DeleteFunc(m.negationsBefore(p.step+1+len(negations)), func(n int) bool { return n < p.step })
	}
	optional := step != p.step && step < m.end() && m.Steps[step].Optional
	if m.rules[negationOutlivesItsStep] && p.passed > 0 && (pastLeast || optional) {
		negations = append(slices.Clip(negations), m.negationsBefore(step)...)
	}
	return slices.ContainsFunc(negations, func(n int) bool { return m.Steps[n].Contiguity == millrace.NotFollowedBy && m.holds(n, p, e) })
}

// negationsBefore returns the NotFollowedBy steps that only their like and optional steps part from one.
func (m *model) negationsBefore(step int) (negations []int) {
	for step--; step >= 0 && (m.Steps[step].Optional || m.Steps[step].Contiguity == millrace.NotFollowedBy); step-- {
		if m.Steps[step].negates() {
			negations = append(negations, step)
		}
	}
	return negations
}

// notNextOfItself reports whether Flink asks a NotNext about the event that the step
// before it is taking, and so loses the match that ends there.
func (m *model) notNextOfItself(p partial, step, e int) bool {
	return m.rules[notNextOfItself] && m.takerBefore(m.end()) != step && slices.ContainsFunc(m.negationsAfter(step), func(n int) bool {
		return m.Steps[n].Contiguity == millrace.NotNext && m.holds(n, p, e)
	})
}

// missesItsLimit reports whether Flink has yet to start waiting for the limit of p, which has passed no event.
func (m *model) missesItsLimit(p partial) bool {
	return m.rules[absenceAfterARepeat] && m.endsWith(millrace.NotFollowedBy) && slices.Contains(p.open, p.step)
}

// endsAnyway reports whether Flink lets an event satisfy a last NotNext, although a
// negation before that forbids it.
func (m *model) endsAnyway(p partial, e int) bool {
	return m.rules[negationAtTheLastStep] && m.endsWith(millrace.NotNext) && !m.endsWith(millrace.NotFollowedBy) && !m.notFollowedBy(p, m.end(), e)
}
