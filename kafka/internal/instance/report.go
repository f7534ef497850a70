package instance

import (
	"fmt"
	"slices"
	"time"

	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/kafka/internal/app"
)

// Report implements [job.Host].
func (inst *Instance) Report() job.Report {
	var h health
	var s *session
	inst.update(func() { h, s = inst.health, inst.current })
	t := inst.meter.Read()
	report := job.Report{
		Application: inst.cfg.Application, Runtime: app.RuntimeName, Phase: job.Starting, StallAfter: inst.cfg.StallAfter,
		Counts: t.Counts, Commits: t.Commits, Aborts: t.Aborts, Checkpoints: t.Checkpoints, UploadedBytes: t.UploadedBytes, Recent: t.Recent,
	}
	if len(t.Recent) > 0 {
		report.Checkpoint = t.Recent[len(t.Recent)-1]
	}
	if h.failure != nil {
		report.Problems = append(report.Problems, h.failure.Error())
	} else if time.Since(h.repeatedFailureAt) < unhealthyFor {
		report.Problems = append(report.Problems, h.repeatedFailure)
	}
	if s != nil {
		s.describeIn(&report)
	}
	switch {
	case t.Finished:
		report.Phase = job.Finished
	case h.over:
		report.Phase = job.Stopped
	}
	return report
}

func (s *session) describeIn(report *job.Report) {
	report.Instance, report.Tasks = s.run.staticID(), s.taskReports()
	s.instance.update(func() {
		// The session is not current once its backend closes.
		if s.instance.current == s {
			report.LSM = s.backends.Stats()
		}
	})
	if blocked := s.watchdog.Blocked(); blocked != nil {
		report.Problems = append(report.Problems, blocked.Error())
	}
	if as, _ := s.group.Current(); as == nil {
		return
	}
	if report.Phase = job.Running; slices.ContainsFunc(report.Tasks, func(t job.TaskReport) bool { return t.Role == job.Loading }) {
		report.Phase = job.Restoring
	}
	if !s.group.InGroup() {
		report.Problems = append(report.Problems, fmt.Sprintf("the group's coordinator has not answered for %v; check the brokers and the network", s.cfg.SessionTimeout))
	}
}

func (s *session) taskReports() (reports []job.TaskReport) {
	for _, r := range s.all() {
		reports = append(reports, r.Reports()...)
	}
	return reports
}
