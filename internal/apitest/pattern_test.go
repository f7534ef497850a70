package apitest_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
)

type (
	textStep    = millrace.Step[string]
	textPattern = millrace.Pattern[string]
	textMatch   = millrace.Match[string]
)

func startsWith(letter string) func(string) bool {
	return func(v string) bool { return strings.HasPrefix(v, letter) }
}

// lettered gives each step the records that start with its name.
func lettered(steps ...textStep) []textStep {
	for i := range steps {
		steps[i].Where = startsWith(steps[i].Name)
	}
	return steps
}

// matching writes a pattern's matches to out, and those that time out with a question mark.
func matching(p textPattern) *millrace.Topology {
	t := millrace.NewTopology()
	matches, timedOut, _ := millrace.MatchPattern(millrace.Read(t, delayed("in", 2)), p, func(_ string, m textMatch) (text string) {
		for _, step := range p.Steps {
			if step.Contiguity < millrace.NotFollowedBy {
				text += strings.Join(m.All(step.Name), "")
			}
		}
		return text
	})
	matches.Merge(millrace.Map(timedOut, func(_, text string) string { return text + "?" })).Write(out)
	return t
}

// These are what the comparison with Flink leaves out, and a few of everything for restarts.
func TestPatterns(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		pattern  textPattern
		in, want string
	}{
		"out of order, before 1970, to the limit": {
			textPattern{Steps: lettered(textStep{Name: "a"}, textStep{Name: "b"}), Within: ms(5)},
			"k=b1@-8 k=a1@-9 k=a2@-5 k=a3@-4 k=b2@0", "k=a1b1@-8 k=a2?@0 k=a3b2@0",
		},
		"a match waits for one that began before it": {
			textPattern{Steps: lettered(textStep{Name: "a"}, textStep{Name: "b", Given: func(v string, m textMatch) bool {
				return v[1:] == m.Last("a").Value[1:]
			}}), Within: ms(9), Skip: millrace.SkipPastLast},
			"k=a1@1 k=a2@2 k=a3@3 k=b2@4 k=b3@5", "k=a1?@10 k=a2b2@10",
		},
		"a negation after an optional step": {
			textPattern{Steps: lettered(textStep{Name: "a"}, textStep{Name: "b", Optional: true},
				textStep{Name: "n", Contiguity: millrace.NotFollowedBy}, textStep{Name: "c"})},
			"k=a@1 k=n@2 k=b@3 k=c@4", "k=abc@4",
		},
		"greedy and optional steps in a row": {
			textPattern{Steps: lettered(textStep{Name: "a", OrMore: true, Consecutive: true, Greedy: true},
				textStep{Name: "b", Optional: true, Greedy: true, Contiguity: millrace.Next}), Skip: millrace.SkipPastLast},
			"k=a1@1 k=a2@2 k=b@3 k=a3@4 k=x@5 k=a4@6", "k=a1a2b@3 k=a3@5 k=a4@6",
		},
	} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, matching(c.pattern), func(t *testing.T, d *driver) {
				d.send("in", c.in)
				d.Finish()
				d.expectSet(t, out, strings.Fields(c.want))
			})
		})
	}
}

func TestTheLimitOfPartialMatches(t *testing.T) {
	t.Parallel()
	p := textPattern{Steps: lettered(textStep{Name: "a"}, textStep{Name: "b"}), MaxPartialMatches: 2}
	d := &driver{Driver: millracetest.New(t, matching(p), millracetest.Config{})}
	d.send("in", "k=a1@1 k=a2@2 k=a3@3 j=a@4")
	d.Commit()
	expectError(t, d.Try(func() { d.send("in", "k=b@9") }), "it would give key k 3 partial matches, and the limit is 2; raise the pattern's MaxPartialMatches")

	d = &driver{Driver: millracetest.New(t, matching(p), millracetest.Config{})}
	d.send("in", "k=a1@1 k=a2@2 k=a3@3 j=a@5")
	p.MaxPartialMatches = 3
	d.Upgrade(matching(p))
	d.send("in", "k=b@9 j=x@20")
	d.expect(t, "k=a1b@9 k=a2b@9 k=a3b@9")

	p.Steps[0].Times = 2
	expectError(t, d.Try(func() { d.Upgrade(matching(p)) }), `was saved as "partial matches of a, followed by b"`)
}

func TestAFailedConditionLeavesPartialMatchesAlone(t *testing.T) {
	t.Parallel()
	topology := matching(textPattern{Steps: []textStep{
		{Name: "a", Where: func(v string) bool { return v[1] == 'a' }},
		{Name: "b", Given: func(v string, m textMatch) bool { return v[2] == 'b' || m.Count("a") > 1 }},
	}})
	topology.SkipFailures()
	d := &driver{Driver: millracetest.New(t, topology, millracetest.Config{})}
	d.send("in", "k=1a.@1 k=x@2 k=2a@3 k=3.b@4 k=...@9")
	if d.expect(t, "k=1a.3.b@4"); d.Counts().Failed != 2 {
		t.Errorf("%d records failed, want 2", d.Counts().Failed)
	}
}

func TestMisusesOfAMatch(t *testing.T) {
	t.Parallel()
	var kept []textMatch
	for text, use := range map[string]func(textMatch) string{
		`no step that takes records is named "z"; use one of ["a"]`: func(m textMatch) string { return m.First("z").Value },
		"was used after the call": func(m textMatch) string {
			kept = append(kept, m)
			return kept[0].Last("a").Value
		},
	} {
		topology := millrace.NewTopology()
		matches, _, _ := millrace.MatchPattern(millrace.Read(topology, ordered("in")), textPattern{Steps: []textStep{{Name: "a"}}},
			func(_ string, m textMatch) string { return use(m) })
		matches.Write(out)
		d := &driver{Driver: millracetest.New(t, topology, millracetest.Config{})}
		expectError(t, d.Try(func() { d.send("in", "k=a@1 k=a@2 k=a@3") }), text)
	}
}

func TestMistakesInAPattern(t *testing.T) {
	a := textStep{Name: "a"}
	for text, p := range map[string]textPattern{
		"has 0 steps":               {},
		"step 2 has no Name":        {Steps: []textStep{a, {}}},
		`two steps are named "a"`:   {Steps: []textStep{a, a}},
		"is a negation; start":      {Steps: []textStep{{Name: "n", Contiguity: millrace.NotNext}, a}},
		"takes no records":          {Steps: []textStep{a, {Name: "n", Contiguity: millrace.NotNext, Times: 2}}},
		"nothing would ever settle": {Steps: []textStep{a, {Name: "n", Contiguity: millrace.NotFollowedBy}}},
		"no match would end":        {Steps: []textStep{{Name: "a", OrMore: true, Greedy: true}}},
		"impossible count":          {Steps: []textStep{{Name: "a", Times: 3, UpTo: 2}}},
		"both UpTo and OrMore":      {Steps: []textStep{{Name: "a", UpTo: 2, OrMore: true}}},
		"takes one record":          {Steps: []textStep{{Name: "a", Consecutive: true}}},
		"Greedy means nothing":      {Steps: []textStep{{Name: "a", Times: 2, Greedy: true}}},
		`SkipStep is "b"`:           {Steps: []textStep{a}, Skip: millrace.SkipToLast, SkipStep: "b"},
		"take a SkipStep":           {Steps: []textStep{a}, SkipStep: "a"},
		"Within is -1s":             {Steps: []textStep{a}, Within: -time.Second},
	} {
		expectMistakes(t, matching(p), text)
	}
}

// One partial match that never ends must not keep the records of all those after it.
func TestRecordsOfEndedPartialMatchesAreDeleted(t *testing.T) {
	t.Parallel()
	var matches []int64
	r := newRig(t, func(t *millrace.Topology) {
		millrace.MatchPattern(readNumbers(t, "l"), millrace.Pattern[int64]{Steps: []millrace.Step[int64]{
			{Name: "a", Times: 2},
			{Name: "b", Given: func(v int64, m millrace.Match[int64]) bool {
				if first := m.All("a"); first[0] == 0 {
					matches = slices.Concat(first, []int64{v})
					return false
				}
				return true
			}},
		}}, func(int64, millrace.Match[int64]) int64 { return 0 })
	})
	if r.send(20, 1); r.rows() > 400 || !slices.Equal(matches, []int64{0, 1, 9998}) {
		t.Errorf("%d rows are kept, and the oldest partial match was last offered as %v", r.rows(), matches)
	}
}
