package monitor

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/host"
	"github.com/millrace-streams/millrace/internal/job"
)

// Health is the answer of /healthz and /readyz, for one instance.
type Health struct {
	OK       bool       `json:"ok"`
	Phase    host.Phase `json:"phase"`
	Problems []string   `json:"problems,omitempty"`
}

func (m *monitor) probe(passes func(Health) bool) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		r := m.report()
		health, code := Health{Phase: r.Phase, Problems: problems(r, m.survey(r))}, http.StatusOK
		if health.OK = passes(health); !health.OK {
			code = http.StatusServiceUnavailable
		}
		reply(w, code, health)
	}
}

func ready(phase host.Phase) bool { return phase == host.Running || phase == host.Finished }

// survey describes event time as one instance sees it.
func (m *monitor) survey(r report) millrace.Status {
	tasks := make([]int, len(m.host.Plan().Stages))
	if layout, err := m.host.Layout(); err == nil {
		copy(tasks, layout.Tasks)
	}
	return job.Survey(m.host.Plan(), covering(tasks, r.Tasks), r.Tasks, r.At)
}

// covering raises the task counts to take in every report, since a layout may be
// older than they are, or unknown.
func covering(tasks []int, reports []host.TaskReport) []int {
	for _, t := range reports {
		tasks[t.Stage] = max(tasks[t.Stage], t.Partition+1)
	}
	return tasks
}

func (r report) stallAfter() time.Duration { return cmp.Or(r.StallAfter, job.DefaultStallAfter) }

// problems says why an instance is unhealthy, given its own survey. A watermark
// that waits for a quiet input is no problem: a restart would not move it.
func problems(r report, own millrace.Status) []string {
	found := slices.Clone(r.Problems)
	add := func(problem string) {
		if !slices.Contains(found, problem) {
			found = append(found, problem)
		}
	}
	if r.Phase == host.Stopped && len(found) == 0 {
		add("the instance has stopped; run it again")
	}
	for _, t := range r.Tasks {
		for _, in := range t.Inputs {
			if in.Stalled {
				add(fmt.Sprintf("topic %q, partition %s, has unread records and is not being read; check its leader, and look for a transaction that is left open in it",
					in.Topic, in.Partition))
			}
		}
	}
	for _, stage := range own.Stages {
		for _, c := range stage.HeldBy {
			if blocked(c) && own.At.Sub(c.Since) >= r.stallAfter() {
				add(c.String() + "; " + c.Remedy())
			}
		}
	}
	return found
}

func blocked(c millrace.Cause) bool {
	return c.Kind == millrace.CauseStuck || c.Kind == millrace.CauseSink
}
