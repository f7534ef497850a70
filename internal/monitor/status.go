package monitor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/host"
	"github.com/millrace-streams/millrace/internal/job"
)

// A Status is the answer of /v1/status, for the whole application. In JSON,
// durations are in nanoseconds.
type Status struct {
	Application string `json:"application"`
	Runtime     string `json:"runtime"`

	// Problems are those of all instances, and each instance or task that is missing.
	Problems []string `json:"problems,omitempty"`

	Counts Counts `json:"counts"`
	millrace.Status
	Waits     []Wait     `json:"waits,omitempty"`
	Instances []Instance `json:"instances"`
	Tasks     []Task     `json:"tasks,omitempty"`
}

// Counts are [millrace.Counts] with names for JSON.
type Counts struct {
	Read    int64 `json:"read"`
	Written int64 `json:"written"`
	Late    int64 `json:"late"`
	Dropped int64 `json:"dropped"`
	Ahead   int64 `json:"ahead"`
	Failed  int64 `json:"failed"`
}

// An Instance is one process. If it has an Error, only its ID and URL are known.
type Instance struct {
	ID       string     `json:"id"`
	URL      string     `json:"url,omitempty"`
	Self     bool       `json:"self,omitempty"`
	Error    string     `json:"error,omitempty"`
	Phase    host.Phase `json:"phase,omitempty"`
	Problems []string   `json:"problems,omitempty"`
	Counts   Counts     `json:"counts"`
	Commits  int64      `json:"commits"`
	Aborts   int64      `json:"aborts"`

	// Checkpoints counts those of this run, and Recent is the last few, oldest first.
	Checkpoints int64        `json:"checkpoints"`
	Recent      []Checkpoint `json:"recentCheckpoints,omitempty"`
}

// A Checkpoint is a [host.Checkpoint] with names for JSON.
type Checkpoint struct {
	ID            int64         `json:"id"`
	Time          time.Time     `json:"time"`
	Bytes         int64         `json:"bytes"`
	UploadedBytes int64         `json:"uploadedBytes"`
	Duration      time.Duration `json:"duration"`
	Pause         time.Duration `json:"pause"`
}

// The roles of a task that no instance has reported.
const (
	Unknown    host.Role = "unknown" // its instance did not answer
	Unassigned host.Role = "unassigned"
)

// A Task is one copy of a task.
type Task struct {
	host.TaskID
	Instance string    `json:"instance,omitempty"`
	Role     host.Role `json:"role"`
	Counts   Counts    `json:"counts"`
	Received int64     `json:"received"` // through shuffles
	Inputs   []Input   `json:"inputs,omitempty"`
	Restore  Restore   `json:"restore,omitzero"`
}

// An Input is a [host.Input] with names for JSON.
type Input struct {
	host.Position
	Internal bool  `json:"internal,omitempty"`
	Lag      int64 `json:"lag"`
	Stalled  bool  `json:"stalled,omitempty"`
}

// Restore is a [host.Restore] with names for JSON.
type Restore struct {
	Done  int64         `json:"done"`
	Total int64         `json:"total"`
	Left  time.Duration `json:"left"`
}

func (m *monitor) status(ctx context.Context) Status {
	plan := m.host.Plan()
	layout, _ := m.host.Layout() // until it is known, this instance is all there is
	answers, own := m.gather(ctx, layout)
	s := Status{Application: own.Application, Runtime: own.Runtime}

	var reports []host.TaskReport
	var all host.Report
	for _, a := range answers {
		reports = append(reports, a.report.Tasks...)
		all.Counts.Add(a.report.Counts)
		s.addInstance(a, problems(a.report, m.survey(a.report)))
		s.addTasks(a)
	}
	tasks := make([]int, len(plan.Stages))
	copy(tasks, layout.Tasks)
	s.Counts, s.Status = Counts(all.Counts), job.Survey(plan, covering(tasks, reports), reports, own.At)
	s.Waits = waits(plan, s.Status, own.stallAfter())
	if own.Phase == host.Running || own.Phase == host.Restoring {
		s.addUnassigned()
	}
	slices.SortStableFunc(s.Tasks, func(a, b Task) int {
		return cmp.Or(a.Stage-b.Stage, a.Partition-b.Partition, cmp.Compare(a.Role, b.Role))
	})
	return s
}

func (s *Status) addInstance(a answer, problems []string) {
	r := a.report
	in := Instance{
		ID: cmp.Or(a.ID, r.Instance), URL: a.URL, Self: a.Self, Phase: r.Phase, Problems: problems,
		Counts: Counts(r.Counts), Commits: r.Commits, Aborts: r.Aborts, Checkpoints: r.Checkpoints,
	}
	if len(r.Recent) == 0 && r.Checkpoints > 0 {
		r.Recent = []host.Checkpoint{r.Checkpoint}
	}
	for _, c := range r.Recent {
		in.Recent = append(in.Recent, Checkpoint(c))
	}
	if a.err != nil {
		in.Error, problems = a.err.Error(), []string{a.err.Error()}
	}
	for _, problem := range problems {
		s.Problems = append(s.Problems, fmt.Sprintf("instance %s: %s", in.ID, problem))
	}
	s.Instances = append(s.Instances, in)
}

func (s *Status) addTasks(a answer) {
	instance := cmp.Or(a.ID, a.report.Instance)
	if a.err != nil {
		for _, id := range a.Active {
			s.Tasks = append(s.Tasks, Task{TaskID: id, Instance: instance, Role: Unknown})
		}
	}
	for _, r := range a.report.Tasks {
		t := Task{TaskID: r.TaskID, Instance: instance, Role: r.Role, Counts: Counts(r.Counts), Restore: Restore(r.Restore)}
		for _, op := range r.View.Ops {
			t.Received += op.Received
		}
		for _, in := range r.Inputs {
			t.Inputs = append(t.Inputs, Input(in))
		}
		s.Tasks = append(s.Tasks, t)
	}
}

func (s *Status) addUnassigned() {
	assigned := map[host.TaskID]bool{}
	for _, t := range s.Tasks {
		assigned[t.TaskID] = assigned[t.TaskID] || t.Role != host.Standby
	}
	for _, stage := range s.Stages {
		var missing []int
		for _, partition := range stage.Absent {
			if id := (host.TaskID{Stage: stage.ID, Partition: partition}); !assigned[id] {
				s.Tasks, missing = append(s.Tasks, Task{TaskID: id, Role: Unassigned}), append(missing, partition)
			}
		}
		if missing != nil {
			s.Problems = append(s.Problems, fmt.Sprintf("no instance runs tasks %v of stage %d; wait for the rebalance to end, and see the instances' logs if it does not", missing, stage.ID))
		}
	}
}
