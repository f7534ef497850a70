package flinkcep

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/conformance/internal/scenario"
	"github.com/millrace-streams/millrace/millracetest"
)

// A Scenario is a pattern and its input, which then ends.
type Scenario struct {
	Steps    []Step                `json:"steps"`
	Within   int64                 `json:"within,omitzero"`
	Skip     millrace.SkipStrategy `json:"skip,omitzero"`
	SkipStep string                `json:"skipStep,omitzero"`
	Delay    int64                 `json:"delay,omitzero"` // of the watermark
	Events   []Event               `json:"events"`         // in order of arrival
}

// A Step is a [millrace.Step] whose conditions are data.
type Step struct {
	Name       string              `json:"name"`
	Contiguity millrace.Contiguity `json:"contiguity,omitzero"`

	// Where and Until hold for an event that has one of their kinds.
	Where int `json:"where"`
	Until int `json:"until,omitzero"`

	// Above names a step whose last value the event's must exceed. SumBelow limits the
	// sum of the step's own values.
	Above    string `json:"above,omitzero"`
	SumBelow int    `json:"sumBelow,omitzero"`

	Times        int  `json:"times,omitzero"`
	UpTo         int  `json:"upTo,omitzero"`
	OrMore       bool `json:"orMore,omitzero"`
	Optional     bool `json:"optional,omitzero"`
	Greedy       bool `json:"greedy,omitzero"`
	Consecutive  bool `json:"consecutive,omitzero"`
	Combinations bool `json:"combinations,omitzero"`
}

// An Event has a bit for each of its Kinds. Records and results refer to it by its index.
type Event struct {
	Key   string `json:"key"`
	Time  int64  `json:"time"`
	Kinds int    `json:"kinds"`
	Value int    `json:"value,omitzero"`
}

// A Trace is what a system has made of a Scenario.
type Trace struct {
	Matches  []string `json:"matches,omitempty"`
	TimedOut []string `json:"timedOut,omitempty"`
	Late     []string `json:"late,omitempty"`
	Failures []string `json:"failures,omitempty"`
}

func (s Scenario) String() string {
	var b strings.Builder
	for _, step := range s.Steps {
		text, _ := json.Marshal(step) // It has only plain fields.
		fmt.Fprintf(&b, "  %s\n", text)
	}
	fmt.Fprintf(&b, "  within %d, skip %d %s, delay %d\n  key, time, kinds and value: %v\n", s.Within, s.Skip, s.SkipStep, s.Delay, s.Events)
	return b.String()
}

func (s Step) negates() bool { return s.Contiguity >= millrace.NotFollowedBy }
func (s Step) least() int    { return max(s.Times, 1) }

// room reports whether the step may take another event after so many.
func (s Step) room(count int) bool { return s.OrMore || count < max(s.least(), s.UpTo) }

// given is the part of a step's conditions that depends on the events so far.
func (s Scenario) given(step Step, event int, earlier func(step string) []int) bool {
	last, sum := -1, s.Events[event].Value
	if step.Above != "" {
		for _, i := range earlier(step.Above) {
			last = s.Events[i].Value
		}
	}
	if step.SumBelow > 0 {
		for _, i := range earlier(step.Name) {
			sum += s.Events[i].Value
		}
	}
	return s.Events[event].Value > last && (step.SumBelow == 0 || sum < step.SumBelow)
}

// describe words a match as "key a[0 2]b[3]".
func (s Scenario) describe(key string, events func(step string) []int) string {
	text := key + " "
	for _, step := range s.Steps {
		if !step.negates() && len(events(step.Name)) > 0 {
			text += fmt.Sprint(step.Name, events(step.Name))
		}
	}
	return text
}

func (s Scenario) pattern() millrace.Pattern[int] {
	p := millrace.Pattern[int]{Within: time.Duration(s.Within) * time.Millisecond, Skip: s.Skip, SkipStep: s.SkipStep}
	for _, step := range s.Steps {
		built := millrace.Step[int]{
			Name: step.Name, Contiguity: step.Contiguity, Where: func(i int) bool { return s.Events[i].Kinds&step.Where != 0 },
			Times: step.Times, UpTo: step.UpTo, OrMore: step.OrMore, Optional: step.Optional, Greedy: step.Greedy,
			Consecutive: step.Consecutive, Combinations: step.Combinations,
		}
		if step.Until != 0 {
			built.Until = func(i int) bool { return s.Events[i].Kinds&step.Until != 0 }
		}
		if step.Above != "" || step.SumBelow > 0 {
			built.Given = func(i int, earlier millrace.Match[int]) bool { return s.given(step, i, earlier.All) }
		}
		p.Steps = append(p.Steps, built)
	}
	return p
}

// run runs the scenario on Millrace.
func (s Scenario) run(backend millrace.Backend) (trace Trace) {
	events := millrace.Topic[string, int]{Name: "events", Watermark: millrace.MaxDelay(time.Duration(s.Delay) * time.Millisecond)}
	matchesOut, timedOutOut := millrace.Topic[string, string]{Name: "matches"}, millrace.Topic[string, string]{Name: "timed-out"}
	lateOut := millrace.Topic[string, int]{Name: "late"}
	t := millrace.NewTopology()
	matches, timedOut, late := millrace.MatchPattern(millrace.Read(t, events), s.pattern(),
		func(key string, m millrace.Match[int]) string { return s.describe(key, m.All) })
	matches.Write(matchesOut)
	timedOut.Write(timedOutOut)
	late.Write(lateOut)

	if err := scenario.Try(func(test millracetest.TB) {
		// With one byte to spend, the lsm backend keeps nothing decoded between records.
		d := millracetest.New(test, t, millracetest.Config{Backend: backend, MemoryBytes: 1})
		for i, e := range s.Events {
			millracetest.InputOf(d, events).Put(e.Key, i, time.UnixMilli(e.Time))
		}
		d.Finish()
		for topic, list := range map[*millrace.Topic[string, string]]*[]string{&matchesOut: &trace.Matches, &timedOutOut: &trace.TimedOut} {
			for _, r := range millracetest.Records(d, *topic) {
				*list = append(*list, fmt.Sprint(r.Value.Value, " at ", r.Time.UnixMilli()))
			}
		}
		for _, i := range millracetest.Values(d, lateOut) {
			trace.Late = append(trace.Late, fmt.Sprint(i))
		}
	}); err != nil {
		trace.Failures = []string{err.Error()}
	}
	return trace
}
