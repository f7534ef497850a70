package job

import (
	"math"
	"slices"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// A survey is a view of every task, each taken at about the same time.
type survey struct {
	*Job
	now   int64
	views [][]task.View // by stage, then partition
}

// Status describes event time as of now. It may be called from any goroutine.
func (j *Job) Status(now time.Time) millrace.Status {
	s := survey{Job: j, now: now.UnixMilli(), views: make([][]task.View, len(j.Stages))}
	for i, tasks := range j.Stages {
		for _, t := range tasks {
			v := t.View()
			for len(v.Ops) < len(t.Stage.Nodes) { // it has yet to finish a batch
				v.Ops = append(v.Ops, task.OpView{In: state.Dawn, Out: state.Dawn, Moved: min(v.BusySince, s.now), Holder: -1})
			}
			s.views[i] = append(s.views[i], v)
		}
	}
	status := millrace.Status{At: utc(s.now)}
	for _, stage := range j.cfg.Plan.Stages {
		st := s.stage(stage)
		for _, link := range j.cfg.Plan.Links {
			if link.To == stage && status.Stages[link.From.ID].ProcessingTime.Before(st.ProcessingTime) {
				st.ProcessingTime = status.Stages[link.From.ID].ProcessingTime
			}
		}
		status.Stages = append(status.Stages, st)
	}
	return status
}

func (s survey) stage(stage *graph.Stage) millrace.StageStatus {
	views := s.views[stage.ID]
	st := millrace.StageStatus{ID: stage.ID, Tasks: len(views)}
	counted := s.counted(stage)
	in, out := state.End, state.End
	var slowest spot
	for i, n := range stage.Nodes {
		op, partition := lowest(views, i)
		st.Operators = append(st.Operators, millrace.OperatorStatus{Name: n.Label(), Input: instant(op.In), Output: instant(op.Out), Late: op.Late})
		if !counted(n) {
			continue
		}
		// On a tie the last wins, since the chain from it goes through the others.
		if in = min(in, op.In); op.Out <= out {
			out, slowest = op.Out, spot{stage, partition, i}
		}
	}
	st.Input, st.Output = instant(in), instant(out)
	if !st.Output.Time.IsZero() {
		st.Lag = max(utc(s.now).Sub(st.Output.Time), 0)
	}

	busiest := 0
	for i, v := range views {
		if v.BusySince < views[busiest].BusySince {
			busiest = i
		}
		for _, f := range v.Feeds {
			st.Partitions = append(st.Partitions, s.partition(f))
		}
	}
	st.ProcessingTime = utc(min(views[busiest].BusySince, s.now))
	if out != state.End {
		st.Since = utc(views[slowest.partition].Ops[slowest.node].Moved)
		st.HeldBy = s.trace(slowest)
	}
	if stuck := s.stuck(stage, busiest); stuck != nil {
		st.HeldBy = stuck
	}
	return st
}

// counted returns the test for the operators whose watermarks stand for a stage's.
func (s survey) counted(stage *graph.Stage) func(*graph.Node) bool {
	watermarked := func(n *graph.Node) bool { return n.Unwatermarked() == nil }
	for _, test := range []func(*graph.Node) bool{s.cfg.Plan.Timely, watermarked} {
		if slices.ContainsFunc(stage.Nodes, test) {
			return test
		}
	}
	return func(*graph.Node) bool { return true }
}

// lowest sums up an operator over its tasks, and returns the one that holds it.
// An idle task counts only if all are, and then the furthest does.
func lowest(views []task.View, node int) (all task.OpView, partition int) {
	all = task.OpView{In: state.End, Out: state.End}
	furthest := -1
	for i, v := range views {
		op := v.Ops[node]
		all.Late += op.Late
		if op.Idle {
			if furthest < 0 || op.Out > views[furthest].Ops[node].Out {
				furthest = i
			}
			continue
		}
		if all.In = min(all.In, op.In); op.Out < all.Out {
			all.Out, partition = op.Out, i
		}
	}
	if all.Out == state.End && furthest >= 0 {
		op := views[furthest].Ops[node]
		all.In, all.Out, partition = op.In, op.Out, furthest
	}
	return all, partition
}

func (s survey) partition(f task.FeedView) millrace.PartitionStatus {
	origin := s.origins[f.Origin]
	p := millrace.PartitionStatus{Topic: origin.Topic, Partition: origin.Partition, Watermark: instant(f.Watermark), Behind: f.Behind}
	switch {
	case f.Ended:
		p.State = millrace.PartitionEnded
	case f.Following:
		p.State = millrace.PartitionFollowing
	case f.Idle:
		p.State = millrace.PartitionIdle
	case f.QuietSince != state.End:
		p.State = millrace.PartitionQuiet
	case f.Paused:
		p.State = millrace.PartitionPaused
	default:
		p.State = millrace.PartitionReading
	}
	for bucket, n := range f.Lateness {
		if n > 0 {
			upTo := min(task.Bound(bucket), math.MaxInt64/int64(time.Millisecond))
			p.Lateness = append(p.Lateness, millrace.LatenessBucket{UpTo: time.Duration(upTo) * time.Millisecond, Records: n})
		}
	}
	return p
}

func instant(watermark int64) millrace.Instant {
	// JSON can write no time outside these years.
	const first, last = -62135596800_000 + 1, 253402300799_999
	if watermark == state.Dawn || watermark == state.End {
		return millrace.Instant{Ended: watermark == state.End}
	}
	return millrace.Instant{Time: utc(min(max(watermark, first), last))}
}

func utc(millis int64) time.Time { return time.UnixMilli(millis).UTC() }
