package kafka

import (
	"fmt"
	"slices"
	"time"

	"github.com/millrace-streams/millrace/internal/host"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/kafka/internal/admin"
)

// A totals is the totals of a run. The App's mutex guards it.
type totals struct {
	Stats
	counts   task.Counts
	uploaded int64
	recent   []host.Checkpoint

	repeatedFailure   string // the last failure, if it keeps coming
	repeatedFailureAt time.Time

	over    bool
	failure error
}

// recentCheckpoints is how many a report lists.
const recentCheckpoints = 60

func (t *totals) add(c host.Checkpoint) {
	t.Checkpoints++
	c.ID, t.uploaded = t.Checkpoints, t.uploaded+c.UploadedBytes
	t.recent = append(slices.Clone(t.recent[max(len(t.recent)+1-recentCheckpoints, 0):]), c)
}

// A view is what other goroutines may know of a replica, even while it is blocked.
type view struct {
	role    host.Role
	open    bool
	restore host.Restore

	// A standby is ready once it keeps up, and warming if it is then to take over.
	ready, warming bool

	tasks    []taskView
	inputs   []inputView
	measured time.Time // the stores
	outdated bool      // they have been committed since
}

type taskView struct {
	task   *task.Task
	stage  int
	counts task.Counts
	stores []state.Usage
}

type inputView struct {
	admin.TopicPartition
	stage                  int
	internal               bool
	position, fetched, end int64
	stalled                time.Duration // how long it has had a lag and nothing to process
}

func (r *replica) updateView(change func(*view)) {
	r.noteMu.Lock()
	defer r.noteMu.Unlock()
	change(&r.view)
}

func (r *replica) currentView() (v view) {
	r.updateView(func(now *view) {
		v = *now
		v.tasks, v.inputs = slices.Clone(v.tasks), slices.Clone(v.inputs)
	})
	return v
}

// publish renews the view of an active replica, and adds its counts to the run's.
// If it is at rest, it measures the stores now and then.
func (r *replica) publish(atRest bool) {
	var added task.Counts
	r.updateView(func(v *view) {
		if v.role, v.inputs = host.Active, v.inputs[:0]; v.tasks == nil {
			v.tasks = make([]taskView, len(r.tasks))
		}
		measure := atRest && r.now.Sub(v.measured) > time.Second
		v.outdated = (v.outdated || atRest) && !measure
		for i, t := range r.tasks {
			tv := &v.tasks[i]
			added.Add(t.Counts)
			added.Subtract(tv.counts)
			if tv.task, tv.stage, tv.counts = t.Task, t.stage.ID, t.Counts; measure {
				tv.stores, v.measured = t.State.Usage(), r.now
			}
			for _, in := range t.inputs {
				seen := inputView{TopicPartition: in.TopicPartition, stage: t.stage.ID, internal: in.unpacker != nil, position: in.position(), fetched: in.fetched, end: min(in.end, in.stop)}
				if seen.position == in.fetched && in.fetched < seen.end {
					seen.stalled = r.now.Sub(in.fetchedAt)
				}
				v.inputs = append(v.inputs, seen)
			}
		}
	})
	if added != (task.Counts{}) {
		r.s.update(func() { r.s.totals.counts.Add(added) })
	}
}

// remeasure renews the figures of stores whose last commit came too soon after the
// one before to be measured. It does not wait for a replica that is busy.
func (r *replica) remeasure() {
	if !r.mu.TryLock() {
		return
	}
	defer r.mu.Unlock()
	defer state.Recover(new(error)) // the task meets any such failure itself
	if r.tasks == nil || !r.active || r.ran || r.ctx.Err() != nil {
		return
	}
	r.updateView(func(v *view) {
		if !v.outdated {
			return
		}
		for i, t := range r.tasks {
			v.tasks[i].stores = t.State.Usage()
		}
		v.outdated = false
	})
}

func (s *session) taskReports() (reports []host.TaskReport) {
	for _, r := range s.all() {
		r.remeasure()
		v, ids := r.currentView(), s.StageTaskIDs(r.TaskID)
		for i, id := range ids {
			report := host.TaskReport{TaskID: id, Role: v.role, Restore: v.restore}
			for _, t := range v.tasks {
				if t.stage == id.Stage {
					report.View, report.Counts, report.Stores, report.Restore = t.task.View(), t.counts, t.stores, host.Restore{}
				}
			}
			for _, in := range v.inputs {
				// A copy of a global table's stage is no task, so the first has its inputs.
				if in.stage == id.Stage || i == 0 && !slices.ContainsFunc(ids, func(id host.TaskID) bool { return id.Stage == in.stage }) {
					report.Inputs = append(report.Inputs, host.Input{
						Position: positionAt(in.TopicPartition, in.position), Internal: in.internal, Lag: max(in.end-in.position, 0), Stalled: in.stalled > s.cfg.StallAfter,
					})
				}
			}
			reports = append(reports, report)
		}
	}
	return reports
}

func positionAt(tp admin.TopicPartition, offset int64) host.Position {
	return host.Position{Topic: tp.Topic, Partition: tp.Origin().Partition, Offset: offset}
}

func (a instance) Report() host.Report {
	t, s := a.snapshot()
	report := host.Report{
		Application: a.cfg.Application, Runtime: runtimeName, Phase: host.Starting, StallAfter: a.cfg.StallAfter,
		Counts: t.counts, Commits: t.Commits, Aborts: t.Aborts, Checkpoints: t.Checkpoints, UploadedBytes: t.uploaded, Recent: t.recent,
	}
	if len(t.recent) > 0 {
		report.Checkpoint = t.recent[len(t.recent)-1]
	}
	if t.failure != nil {
		report.Problems = append(report.Problems, t.failure.Error())
	} else if time.Since(t.repeatedFailureAt) < unhealthyFor {
		report.Problems = append(report.Problems, t.repeatedFailure)
	}
	if s != nil {
		s.describeIn(&report)
	}
	switch {
	case t.Finished:
		report.Phase = host.Finished
	case t.over:
		report.Phase = host.Stopped
	}
	return report
}

func (s *session) describeIn(report *host.Report) {
	report.Instance, report.Tasks = s.staticID(), s.taskReports()
	s.update(func() {
		// The session is not current once its backend closes.
		if s.current == s {
			report.LSM = s.backends.Stats()
		}
	})
	if blocked := s.blocked.Load(); blocked != nil {
		report.Problems = append(report.Problems, (*blocked).Error())
	}
	if as, _ := s.group.current(); as == nil {
		return
	}
	if report.Phase = host.Running; slices.ContainsFunc(report.Tasks, func(t host.TaskReport) bool { return t.Role == host.Loading }) {
		report.Phase = host.Restoring
	}
	if !s.group.inGroup() {
		report.Problems = append(report.Problems, fmt.Sprintf("the group's coordinator has not answered for %v; check the brokers and the network", s.cfg.SessionTimeout))
	}
}
