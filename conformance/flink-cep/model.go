package flinkcep

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/millrace-streams/millrace"
)

// A model finds one key's matches with plain lists. With no rules on, it is what
// Millrace must give. Each rule changes one thing to what Flink does, and with all of
// them it is what Flink must give.
type model struct {
	Scenario
	rules rules
	key   string

	// theirs are Flink's matches of the key, for the choiceOfMatch.
	theirs []string

	order             []int // the events in time order
	partials, waiting []partial
	Trace
}

// A partial is a partial match. Events are given by their places in the model's order.
type partial struct {
	taken       [][]int // by step
	first, last int
	step        int

	// open has the steps that may take another event. The number of steps stands for the end.
	open []int

	passed  int // events since its last
	matched bool

	// unguarded has the greedy steps whose Until held for the first of those.
	unguarded []int
}

func predict(s Scenario, on rules, theirs Trace) (trace Trace) {
	byKey, watermark := map[string][]int{}, int64(math.MinInt64)
	for i, e := range s.Events {
		if e.Time < watermark {
			trace.Late = append(trace.Late, fmt.Sprint(i))
		} else {
			byKey[e.Key] = append(byKey[e.Key], i)
		}
		watermark = max(watermark, e.Time-s.Delay)
	}
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		m := &model{Scenario: s, rules: on, key: key, order: byKey[key]}
		m.theirs = slices.DeleteFunc(slices.Clone(theirs.Matches), func(match string) bool { return !strings.HasPrefix(match, key) })
		slices.SortStableFunc(m.order, func(a, b int) int { return cmp.Compare(s.Events[a].Time, s.Events[b].Time) })
		m.run()
		trace.Matches, trace.TimedOut = append(trace.Matches, m.Matches...), append(trace.TimedOut, m.TimedOut...)
	}
	return trace
}

func (m *model) run() {
	for e := range m.order {
		m.expire(m.event(e).Time)
		before := m.partials
		m.partials = nil
		for _, p := range before {
			m.offer(p, e)
		}
		m.offer(partial{taken: make([][]int, len(m.Steps)), first: e, step: -1, open: m.stepsAfter(-1)}, e)
		m.release(m.event(e).Time)
	}
	if m.expire(math.MaxInt64); m.rules[heldAtTheEnd] {
		return
	}
	for _, p := range m.partials {
		if m.canEnd(p) {
			m.waiting = append(m.waiting, p)
		}
	}
	m.partials = nil
	m.release(math.MinInt64)
}

func (m *model) event(e int) Event { return m.Events[m.order[e]] }
func (m *model) end() int          { return len(m.Steps) }

// stepsAfter returns those that can come next, with the end if a match can end here.
func (m *model) stepsAfter(step int) (open []int) {
	for next := step + 1; next < m.end(); next++ {
		if s := m.Steps[next]; !s.negates() {
			if open = append(open, next); !s.Optional {
				return open
			}
		}
	}
	if step < 0 {
		return open
	}
	return append(open, m.end())
}

// negationsAfter returns those straight after a step. Flink takes none after an optional one.
func (m *model) negationsAfter(step int) (negations []int) {
	for next := step + 1; step >= 0 && next < m.end() && m.Steps[next].negates(); next++ {
		negations = append(negations, next)
	}
	return negations
}

// endsWith reports whether the negations that end the pattern include one of a kind.
func (m *model) endsWith(kind millrace.Contiguity) bool {
	return slices.ContainsFunc(m.negationsAfter(m.takerBefore(m.end())), func(n int) bool {
		ignored := m.rules[negationsInARow] && kind == millrace.NotFollowedBy && n < m.end()-1
		return m.Steps[n].Contiguity == kind && !ignored
	})
}

func (m *model) eventsOf(p partial) func(string) []int {
	return func(name string) (events []int) {
		for _, e := range p.taken[slices.IndexFunc(m.Steps, func(s Step) bool { return s.Name == name })] {
			events = append(events, m.order[e])
		}
		return events
	}
}

func (m *model) holds(step int, p partial, e int) bool {
	return m.event(e).Kinds&m.Steps[step].Where != 0 && m.given(m.Steps[step], m.order[e], m.eventsOf(p))
}

func (m *model) until(step, e int) bool { return m.event(e).Kinds&m.Steps[step].Until != 0 }

func (m *model) takes(step int, p partial, e int) bool {
	return slices.Contains(p.open, step) && m.holds(step, p, e) && !m.until(step, e)
}

func (m *model) offer(p partial, e int) {
	after := p
	after.open, after.passed = nil, p.passed+1
	for _, step := range p.open {
		// The end waits for a greedy step that is optional, and no negation before that closes it.
		if last := m.takerBefore(m.end()); step == m.end() && last != p.step {
			if !m.takes(last, p, e) || m.forbidden(p, last, e) {
				after.open = append(after.open, step)
			}
			continue
		}
		if m.leftBehind(&after, p, step, e) || m.notNext(p, e) && step != p.step {
			continue
		}
		forbidden := m.forbidden(p, step, e)
		if step != m.end() && m.takes(step, p, e) && (!forbidden || m.rules[negationAtTheLastStep]) {
			m.extend(p, step, e, forbidden)
		}
		if step == m.end() && (!forbidden || m.endsAnyway(p, e)) || step != m.end() && !forbidden && m.staysOpen(p, step, e) {
			after.open = append(after.open, step)
		}
	}
	if p.step >= 0 {
		m.settle(after, false)
	}
}

func (m *model) staysOpen(p partial, step, e int) bool {
	s := m.Steps[step]
	if step == p.step {
		return !s.Consecutive && !m.until(step, e) && (s.Combinations || !m.holds(step, p, e))
	}
	return s.Contiguity == millrace.FollowedByAny || s.Contiguity == millrace.FollowedBy && !m.holds(step, p, e)
}

// notNext reports whether a NotNext rules p out at an event.
func (m *model) notNext(p partial, e int) bool {
	if p.step < 0 || p.passed > 0 || len(p.taken[p.step]) < m.Steps[p.step].least() || m.greedyWants(p, p.step, e) {
		return false
	}
	return slices.ContainsFunc(m.negationsAfter(p.step), func(n int) bool {
		return m.Steps[n].Contiguity == millrace.NotNext && m.holds(n, p, e)
	})
}

func (m *model) extend(p partial, step, e int, forbidden bool) {
	longer := partial{taken: slices.Clone(p.taken), first: p.first, last: e, step: step}
	longer.taken[step] = append(slices.Clip(p.taken[step]), e)
	count := len(longer.taken[step])
	if m.Steps[step].room(count) {
		longer.open = []int{step}
	}
	if count >= m.Steps[step].least() {
		longer.open = append(longer.open, m.stepsAfter(step)...)
	}
	if m.notNextOfItself(p, step, e) {
		longer.open = slices.DeleteFunc(longer.open, func(s int) bool { return s == m.end() })
	}
	m.settle(longer, forbidden)
}

func (m *model) canEnd(p partial) bool {
	return slices.Contains(p.open, m.end()) && (p.passed > 0 || !m.endsWith(millrace.NotNext) && !m.missesItsLimit(p))
}

// settle notes whether p is a match, and keeps it if it can go on.
func (m *model) settle(p partial, forbidden bool) {
	greedy := slices.ContainsFunc(p.open, func(s int) bool { return s < m.end() && m.Steps[s].Greedy })
	if m.canEnd(p) && !m.endsWith(millrace.NotFollowedBy) && (!greedy || m.rules[greedyLastStep]) {
		p.open, p.matched = p.open[:len(p.open)-1], true
		m.waiting = append(m.waiting, p)
	}
	if len(p.open) > 0 && !forbidden {
		m.partials = append(m.partials, p)
	}
}

func (m *model) expire(now int64) {
	limit := func(p partial) int64 { return m.event(p.first).Time + m.Within }
	for m.Within > 0 && len(m.partials) > 0 && limit(m.partials[0]) <= now {
		at := limit(m.partials[0])
		for ; len(m.partials) > 0 && limit(m.partials[0]) == at; m.partials = m.partials[1:] {
			p := m.partials[0]
			if m.canEnd(p) {
				p.open, p.matched = p.open[:len(p.open)-1], true
				m.waiting = append(m.waiting, p)
			}
			if !p.matched || m.rules[matchesTimeOut] && len(p.open) > 0 {
				m.TimedOut = append(m.TimedOut, m.line(p, at))
			}
		}
		m.release(at)
	}
}

func (m *model) line(p partial, time int64) string {
	return fmt.Sprint(m.describe(m.key, m.eventsOf(p)), " at ", max(time, m.event(p.last).Time))
}

func (m *model) release(time int64) {
	slices.SortStableFunc(m.waiting, func(a, b partial) int { return a.first - b.first })
	for len(m.waiting) > 0 {
		if m.Skip != millrace.NoSkip && len(m.partials) > 0 && m.partials[0].first < m.waiting[0].first {
			return
		}
		chosen := m.choose(time)
		match := m.waiting[chosen]
		m.Matches, m.waiting = append(m.Matches, m.line(match, time)), slices.Delete(m.waiting, chosen, chosen+1)
		skipped := func(p partial) bool { return p.first < m.resumeAt(match) }
		m.partials, m.waiting = slices.DeleteFunc(m.partials, skipped), slices.DeleteFunc(m.waiting, skipped)
	}
}

func (m *model) resumeAt(match partial) int {
	switch m.Skip {
	case millrace.SkipToNext:
		return match.first + 1
	case millrace.SkipPastLast:
		return match.last + 1
	case millrace.NoSkip:
		return 0
	}
	switch events := match.taken[slices.IndexFunc(m.Steps, func(s Step) bool { return s.Name == m.SkipStep })]; {
	case len(events) == 0:
		return 0
	case m.Skip == millrace.SkipToFirst:
		return events[0]
	default:
		return events[len(events)-1]
	}
}
