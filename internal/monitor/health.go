package monitor

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/job"
)

// Health is the answer of /healthz and /readyz, for one instance.
type Health struct {
	OK       bool      `json:"ok"`
	Phase    job.Phase `json:"phase"`
	Problems []string  `json:"problems,omitempty"`
}

func (m *monitor) probe(passes func(Health) bool) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		r := m.report()
		health, code := Health{Phase: r.Phase, Problems: problems(r, m.localStatus(r))}, http.StatusOK
		if health.OK = passes(health); !health.OK {
			code = http.StatusServiceUnavailable
		}
		reply(w, code, health)
	}
}

func ready(phase job.Phase) bool { return phase == job.Running || phase == job.Finished }

// localStatus describes event time as one instance sees it.
func (m *monitor) localStatus(r report) millrace.Status {
	assignment, _ := m.host.Assignment() // it has no Tasks until it is known
	return m.eventTime(assignment, r.Tasks, r.At)
}

// eventTime merges the reports of tasks. It raises the task counts to take in
// every report, since the assignment may be older than they are, or unknown.
func (m *monitor) eventTime(assignment job.Assignment, reports []job.TaskReport, at time.Time) millrace.Status {
	tasks := make([]int, len(m.host.Plan().Stages))
	copy(tasks, assignment.Tasks)
	for _, t := range reports {
		tasks[t.Stage] = max(tasks[t.Stage], t.Partition+1)
	}
	return job.StatusOf(m.host.Plan(), tasks, reports, at)
}

func (r report) stallAfter() time.Duration { return cmp.Or(r.StallAfter, job.DefaultStallAfter) }

// problems says why an instance is unhealthy, given its local status. A watermark
// that waits for a quiet input is no problem: a restart would not move it.
func problems(r report, own millrace.Status) []string {
	found := slices.Clone(r.Problems)
	add := func(problem string) {
		if !slices.Contains(found, problem) {
			found = append(found, problem)
		}
	}
	if r.Phase == job.Stopped && len(found) == 0 {
		add("the instance has stopped; run it again")
	}
	for _, outage := range r.Outages {
		add(outage.String() + "; check that server and the way to it, and the job goes on by itself")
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
