package millrace

import (
	"cmp"
	"slices"

	"github.com/millrace-streams/millrace/internal/op/pattern"
)

const defaultPartialMatches = 10_000

func (s *step) checkPattern(spec patternSpec) pattern.Pattern {
	p := pattern.Pattern{
		Within: s.millis("the pattern's Within", spec.within, 0), Skip: pattern.Skip(spec.skip), Limit: cmp.Or(spec.limit, defaultPartialMatches),
	}
	if n := len(spec.steps); n == 0 || n > pattern.MaxSteps {
		s.buildError("the pattern has %d steps; give it from 1 to %d", n, pattern.MaxSteps)
	}
	if p.Limit < 0 {
		s.buildError("the pattern's MaxPartialMatches is %d; make it at least 1, or 0 for the default", p.Limit)
	}
	named := func(name string) int {
		return slices.IndexFunc(p.Steps, func(step pattern.Step) bool { return step.Name == name })
	}
	for i, step := range spec.steps {
		switch {
		case step.Name == "":
			s.buildError("step %d has no Name; give it one", i+1)
		case named(step.Name) >= 0:
			s.buildError("two steps are named %q; give each a name of its own", step.Name)
		case i == 0 && step.First.Negates():
			s.buildError("the first step, %q, is a negation; start the pattern with a step that takes a record", step.Name)
		}
		p.Steps = append(p.Steps, s.checkStep(step))
	}
	s.checkEnd(p)
	p.SkipStep = named(spec.skipStep)
	switch {
	case spec.skip < NoSkip || spec.skip > SkipToLast:
		s.buildError("the pattern's Skip is %d; use one of the SkipStrategy constants", spec.skip)
	case spec.skip < SkipToFirst && spec.skipStep != "":
		s.buildError("only SkipToFirst and SkipToLast take a SkipStep; set Skip to one of them, or leave SkipStep out")
	case spec.skip >= SkipToFirst && (p.SkipStep < 0 || p.Steps[p.SkipStep].First.Negates()):
		s.buildError("the pattern's SkipStep is %q; name a step that takes records", spec.skipStep)
	}
	return p
}

func (s *step) checkStep(spec stepSpec) pattern.Step {
	least := cmp.Or(spec.times, 1)
	most := cmp.Or(spec.upTo, least)
	if spec.orMore {
		most = pattern.Unlimited
	}
	inner := spec.consecutive || spec.combinations || spec.Until != nil
	problem := ""
	switch {
	case spec.First < pattern.FollowedBy || spec.First > pattern.NotNext:
		problem = "has an unknown Contiguity; use one of the constants"
	case spec.First.Negates() && (most != 1 || spec.Optional || spec.Greedy || inner):
		problem = "is a negation, which takes no records; give it only a Name and conditions"
	case least < 1 || most < least || most > pattern.Unlimited:
		problem = "has an impossible count; make Times from 1 to 2,147,483,647, and any UpTo no lower"
	case spec.orMore && spec.upTo != 0:
		problem = "has both UpTo and OrMore; keep one"
	case spec.consecutive && spec.combinations:
		problem = "has both Consecutive and Combinations; keep one"
	case spec.Greedy && spec.combinations:
		problem = "has both Greedy, which leaves no record out, and Combinations; keep one"
	case inner && most == 1:
		problem = "takes one record, so Consecutive, Combinations and Until mean nothing; add Times, UpTo or OrMore, or leave them out"
	case spec.Greedy && most == least && !spec.Optional:
		problem = "takes a fixed number of records, so Greedy means nothing; add UpTo, OrMore or Optional, or leave it out"
	}
	if problem != "" {
		s.buildError("step %q %s", spec.Name, problem)
	}
	spec.Min, spec.Max = int32(least), int32(most)
	if spec.consecutive {
		spec.Rest = pattern.Next
	} else if spec.combinations {
		spec.Rest = pattern.FollowedByAny
	}
	return spec.Step
}

// checkEnd refuses a pattern whose matches would all wait for ever.
func (s *step) checkEnd(p pattern.Pattern) {
	if p.Within > 0 {
		return
	}
	for _, step := range slices.Backward(p.Steps) {
		switch {
		case step.First == pattern.NotFollowedBy:
			s.buildError("step %q ends the pattern with NotFollowedBy, which nothing would ever settle; give the pattern a Within", step.Name)
		case step.Greedy && step.Max == pattern.Unlimited && step.Rest != pattern.Next && step.Until == nil:
			s.buildError("step %q is greedy and could always take another record, so no match would end; give it Consecutive, Until or UpTo, or the pattern a Within", step.Name)
		}
		if !step.First.Negates() {
			return
		}
	}
}
