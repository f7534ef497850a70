package job

import (
	"cmp"
	"context"
	"slices"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// A Builder builds the tasks of a plan.
type Builder struct {
	Settings   Settings
	Plan       *graph.Plan
	TaskCounts []int // by stage
	Origins    map[uint32]task.Origin

	// StoreID gives a store the prefix of its rows.
	StoreID func(name string) uint32

	// Backfill is nil unless the tasks are to start with one.
	Backfill *graph.Backfill
}

// Build returns a task of a stage, whose stores have no backend yet. env has what is
// particular to the task, and output returns what writes to a topic.
func (b *Builder) Build(stage *graph.Stage, env task.Env, output func(*graph.Output) task.Consumer) *task.Task {
	env.Logger, env.MaxAhead = b.Settings.Logger, b.Settings.MaxAhead.Milliseconds()
	env.State, env.Origins, env.Gates = state.NewSet(b.StoreID), b.Origins, b.Backfill.Gates()
	env.Output = func(topic string) task.Consumer {
		outputs := b.Plan.Outputs
		return output(outputs[slices.IndexFunc(outputs, func(out *graph.Output) bool { return out.Topic == topic })])
	}
	return b.Plan.NewTask(stage, b.TaskCounts, env)
}

// CacheShare returns a task's bytes of the record cache, if so many use it.
func (b *Builder) CacheShare(tasks int) int {
	total := b.Settings.CacheBytes
	return int(max(total/int64(max(tasks, 1)), min(total, 1)))
}

// WatermarkGroup returns the group for a source task whose watermark meets those of
// so many others. They share MaxLead.
func (b *Builder) WatermarkGroup(others int) *task.WatermarkGroup {
	group := new(task.WatermarkGroup)
	if lead := b.Settings.MaxLead; lead > 0 && others > 0 {
		group.Lead = max(lead/int64(others), task.BatchSize)
	}
	return group
}

func (j *Job) placeTasks() {
	index := 0
	for _, stage := range j.cfg.Plan.Stages {
		var reads []task.Origin
		for _, in := range stage.Inputs {
			reads = append(reads, j.cfg.Inputs[in.Topic]...)
		}
		var tasks []*Task
		switch {
		case stage.Ordered:
			tasks = []*Task{{Reads: reads}}
		case len(stage.Inputs) > 0:
			n := cmp.Or(j.cfg.SourceTasks[stage.Inputs[0].Topic], len(reads))
			for range n {
				tasks = append(tasks, &Task{Reads: make([]task.Origin, 0, len(reads)/n+1)})
			}
			for i, o := range reads {
				tasks[i%n].Reads = append(tasks[i%n].Reads, o)
			}
		default:
			for range j.cfg.Partitions {
				tasks = append(tasks, new(Task))
			}
		}
		for _, t := range tasks {
			t.Stage, t.Index = stage, index
			index++
		}
		j.Stages = append(j.Stages, tasks)
	}
}

func (j *Job) build(ctx context.Context) {
	b := &Builder{
		Settings: j.cfg.Settings, Plan: j.cfg.Plan, TaskCounts: j.TaskCounts(), Origins: map[uint32]task.Origin{},
		StoreID: j.storeID, Backfill: j.backfill,
	}
	caching, groupSizes := 0, map[int]int{}
	for _, t := range j.Tasks() {
		for _, o := range t.Reads {
			b.Origins[task.FindOrigin(b.Origins, o.Topic, o.Partition)] = o
		}
		if groupSizes[t.Stage.Group]++; t.Stage.Cached {
			caching++
		}
	}
	groups := map[int]*task.WatermarkGroup{}
	for group, size := range groupSizes {
		groups[group] = b.WatermarkGroup(size - 1)
	}
	for _, tasks := range j.Stages {
		for partition, t := range tasks {
			env := task.Env{Context: ctx, Partition: partition, CacheBytes: b.CacheShare(caching), Group: groups[t.Stage.Group], Discovered: j.cfg.Discovered}
			env.Transport, env.Wake = j.cfg.Connect(t)
			t.Task = b.Build(t.Stage, env, func(out *graph.Output) task.Consumer { return j.cfg.Output(t, out) })
		}
	}
}

// storeID gives a store the prefix of its rows, which it keeps for good.
func (j *Job) storeID(name string) uint32 {
	if j.ids[name] == 0 {
		var highest uint32
		for _, id := range j.ids {
			highest = max(highest, id)
		}
		j.ids[name] = highest + 1
	}
	return j.ids[name]
}
