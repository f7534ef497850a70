package job

import (
	"cmp"
	"log/slog"
	"slices"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/graph"
)

// A stallKey identifies a stall: it is its cause, less the fields that change while it lasts.
type stallKey struct {
	stage, task                int
	operator, topic, partition string
}

// Watch warns of stalls as a [Watcher] does.
func (j *Job) Watch(now time.Time) { j.watcher.Watch(j.cfg.Plan, j.Status(now)) }

// A Watcher warns of stalls.
type Watcher struct {
	Logger     *slog.Logger
	StallAfter time.Duration // zero is the default

	stalled map[stallKey]bool // the root causes that have been warned of
}

// Watch logs one warning for each root cause of a stall: a watermark that
// something waits for, or a batch, that has not moved for StallAfter. It warns
// of the same cause again only once that stall is over. One goroutine may call it.
func (w *Watcher) Watch(plan *graph.Plan, status millrace.Status) {
	stalled := map[stallKey]bool{}
	limit := status.At.Add(-cmp.Or(w.StallAfter, DefaultStallAfter))
	for _, st := range status.Stages {
		if len(st.HeldBy) == 0 {
			continue
		}
		root, since := st.HeldBy[len(st.HeldBy)-1], StillSince(st)
		switch {
		case root.Kind == millrace.CauseStuck || root.Kind == millrace.CauseSink:
			since = root.Since
		case root.Kind == millrace.CauseBackPressure || root.Kind == millrace.CauseUpstream || root.Kind == millrace.CauseUndeclared,
			!slices.ContainsFunc(plan.Stages[st.ID].Nodes, func(n *graph.Node) bool { return n.Waits }):
			continue
		}
		if since.IsZero() || since.After(limit) {
			continue
		}
		at := stallKey{root.Stage, root.Task, root.Operator, root.Topic, root.Partition}
		if !stalled[at] && !w.stalled[at] {
			w.Logger.Warn("a watermark has stalled", "stage", st.ID, "watermark", st.Output.String(),
				"for", status.At.Sub(since), "cause", root.String(), "remedy", root.Remedy())
		}
		stalled[at] = true
	}
	w.stalled = stalled
}
