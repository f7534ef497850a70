package monitor

import (
	"slices"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/job"
)

// A Wait says in words why a stage's windows, timers or joins have come no further.
type Wait struct {
	Stage     int              `json:"stage"`
	Operators []string         `json:"operators,omitempty"` // that act on the watermark
	Watermark millrace.Instant `json:"watermark"`

	// For is how long it has stood still, and Stalled that this is over StallAfter,
	// unless an operator holds it whose own input has advanced meanwhile.
	For     time.Duration `json:"for"`
	Stalled bool          `json:"stalled"`

	// Because is the stage's HeldBy in words, and Root the last of those causes.
	Because []string       `json:"because"`
	Root    millrace.Cause `json:"root"`
	Remedy  string         `json:"remedy"`
}

// waits explains each stage that waits for event time or is blocked, the longest
// wait first.
func waits(plan *graph.Plan, status millrace.Status, stallAfter time.Duration) (all []Wait) {
	for _, stage := range status.Stages {
		if len(stage.HeldBy) == 0 {
			continue
		}
		w := Wait{Stage: stage.ID, Watermark: stage.Output, Root: stage.HeldBy[len(stage.HeldBy)-1]}
		for _, n := range plan.Stages[stage.ID].Nodes {
			if n.Waits {
				w.Operators = append(w.Operators, n.Label())
			}
		}
		since := stage.Since
		if blocked(stage.HeldBy[0]) {
			since = w.Root.Since
		} else if w.Operators == nil {
			continue
		}
		if !since.IsZero() {
			w.For = max(status.At.Sub(since), 0)
		}
		if !blocked(stage.HeldBy[0]) {
			since = job.StillSince(stage)
		}
		w.Stalled, w.Remedy = !since.IsZero() && status.At.Sub(since) >= stallAfter, w.Root.Remedy()
		for _, cause := range stage.HeldBy {
			w.Because = append(w.Because, cause.String())
		}
		all = append(all, w)
	}
	slices.SortStableFunc(all, func(a, b Wait) int { return int(b.For/time.Second - a.For/time.Second) })
	return all
}
