package pattern

import (
	"math/bits"

	"github.com/millrace-streams/millrace/internal/types"
)

// A verdict has the steps whose Where and Until hold for a record.
type verdict struct{ where, until set }

func (p *program) judge(v types.Ptr) (is verdict) {
	for i := range p.Steps {
		s := &p.Steps[i]
		if s.Where == nil || s.Where(v) {
			is.where |= only(i)
		}
		if s.Until != nil && s.Until(v) {
			is.until |= only(i)
		}
	}
	return is
}

// An advance works out what one record does to a key's partial matches. It changes no
// state, since a user's condition may fail half-way.
type advance struct {
	*program
	view *Match

	value        types.Ptr
	number, time int64
	verdict

	// These are its results. If the partial matches were left alone, open has only the new ones.
	open, complete []partial
	links          []link

	// These are of the partial match in hand.
	asked, granted set
}

func (a *advance) reset(v types.Ptr, number, time int64, is verdict) {
	a.value, a.number, a.time, a.verdict = v, number, time, is
	a.open, a.complete, a.links = a.open[:0], a.complete[:0], a.links[:0]
}

// holds reports whether the record meets a step's conditions, after the records of p.
func (a *advance) holds(step int, p *partial) bool {
	bit := only(step)
	if a.where&bit == 0 || a.given&bit == 0 {
		return a.where&bit != 0
	}
	if a.asked&bit == 0 {
		if a.asked |= bit; a.Steps[step].Given(a.value, a.view.of(p)) {
			a.granted |= bit
		}
	}
	return a.granted&bit != 0
}

func (a *advance) takes(step int, p *partial) bool {
	return a.until&only(step) == 0 && a.holds(step, p)
}

// start offers the record to the first steps.
func (a *advance) start() {
	a.asked, a.granted = 0, 0
	none := partial{start: a.number, began: a.time, last: noLink, stretch: stretch{step: -1, before: noLink}}
	for rest := a.first & a.where; rest != 0; rest &= rest - 1 {
		if step := bits.TrailingZeros64(uint64(rest)); a.takes(step, &none) {
			if a.extend(&none, step); a.Steps[step].Greedy {
				return
			}
		}
	}
}

// offer puts the longer partial matches that the record makes of p before p itself, so
// that those which have taken the earliest records come first.
func (a *advance) offer(p partial) {
	a.asked, a.granted = 0, 0
	p.open &^= a.forbidden(&p)
	for rest := p.open &^ end; rest != 0; rest &= rest - 1 {
		step := bits.TrailingZeros64(uint64(rest))
		s, repeats := &a.Steps[step], step == int(p.step)
		contiguity := s.First
		if repeats {
			contiguity = s.Rest
		}
		if contiguity == Next || contiguity == FollowedBy && a.holds(step, &p) || repeats && a.until&only(step) != 0 {
			p.open &^= only(step)
		}
		if !a.takes(step, &p) {
			continue
		}
		if a.extend(&p, step); s.Greedy {
			p.open &^= above(step)
			break
		}
	}
	p.fresh = false
	a.settle(p)
}

// forbidden returns the steps that the negations in force close, for p.
func (a *advance) forbidden(p *partial) (closed set) {
	from := int(p.step)
	exit, s := &a.after[from], &a.Steps[from]
	for rest := exit.negations & a.where; rest != 0; rest &= rest - 1 {
		negation := bits.TrailingZeros64(uint64(rest))
		closes := above(negation)
		if a.trailing&only(negation) == 0 {
			closes &^= end
		}
		if exit.adjacent&only(negation) != 0 {
			closes |= only(from)
		}
		if a.Steps[negation].First == NotNext {
			// The record after a greedy step is the first that it does not take.
			if !p.fresh || p.count < s.Min || s.Greedy && p.open&only(from) != 0 && a.takes(from, p) {
				continue
			}
		}
		if p.open&closes != 0 && a.holds(negation, p) {
			closed |= closes
		}
	}
	return closed
}

// extend has a step take the record, after those of p.
func (a *advance) extend(p *partial, step int) {
	longer := partial{
		start: p.start, began: p.began, last: ref{a.number, int32(len(a.links))},
		stretch: stretch{step: int32(step), count: 1, first: a.number, before: p.last}, fresh: a.after[step].strict,
	}
	if step == int(p.step) {
		longer.count, longer.first, longer.before = p.count+1, p.first, p.before
	}
	if longer.count < a.Steps[step].Max {
		longer.open = only(step)
	}
	if longer.count >= a.Steps[step].Min {
		longer.open |= a.after[step].open
	}
	a.links = append(a.links, link{previous: p.last, stretch: longer.stretch})
	a.settle(longer)
}

// settle notes whether p has become a match, and whether it can go on.
func (a *advance) settle(p partial) {
	if a.canEnd(&p) && p.open&a.greedy == 0 && !a.needTime {
		p.open, p.matched = p.open&^end, true
		a.complete = append(a.complete, p)
	}
	if p.open != 0 {
		a.open = append(a.open, p)
	}
}

// canEnd reports whether a partial match is a match if no other record comes.
func (p *program) canEnd(m *partial) bool { return m.open&end != 0 && (!m.fresh || !p.needNext) }

// interests returns the steps whose conditions can change some partial matches. It has
// the end if any record does.
func (p *program) interests(partials []partial) (steps set) {
	for i := range partials {
		m := &partials[i]
		if steps |= m.open&^end | p.after[m.step].negations; m.fresh {
			return end
		}
	}
	return steps
}
