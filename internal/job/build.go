package job

import (
	"cmp"
	"context"
	"slices"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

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
	origins := map[uint32]task.Origin{}
	for _, t := range j.Tasks() {
		for _, o := range t.Reads {
			origins[task.FindOrigin(origins, o.Topic, o.Partition)] = o
		}
	}
	groups := j.groups()
	var counts []int
	caching := 0
	for i, tasks := range j.Stages {
		counts = append(counts, len(tasks))
		if j.cfg.Plan.Stages[i].Cached {
			caching += len(tasks)
		}
	}
	share := min(j.cfg.CacheBytes, 1)
	if caching > 0 {
		share = max(share, j.cfg.CacheBytes/int64(caching))
	}
	for _, tasks := range j.Stages {
		for partition, t := range tasks {
			env := task.Env{
				Context: ctx, Logger: j.cfg.Logger, Partition: partition, State: state.NewSet(j.storeID), Origins: origins,
				CacheBytes: int(share), MaxAhead: cmp.Or(j.cfg.MaxAhead, DefaultMaxAhead).Milliseconds(),
				Group: groups[t.Stage.Group], Gates: j.backfill.Gates(),
			}
			env.Transport, env.Wake = j.cfg.Connect(t)
			env.Output = func(topic string) any {
				outputs := j.cfg.Plan.Outputs
				return j.cfg.Output(t, outputs[slices.IndexFunc(outputs, func(out *graph.Output) bool { return out.Topic == topic })])
			}
			t.Task = j.cfg.Plan.NewTask(t.Stage, counts, env)
		}
	}
}

// groups returns a task.WatermarkGroup for each Group of stages, whose tasks share the Lead.
func (j *Job) groups() []*task.WatermarkGroup {
	sizes := make([]int64, len(j.Stages))
	for i, tasks := range j.Stages {
		sizes[j.cfg.Plan.Stages[i].Group] += int64(len(tasks))
	}
	groups := make([]*task.WatermarkGroup, len(sizes))
	for i, size := range sizes {
		if groups[i] = new(task.WatermarkGroup); j.cfg.Lead > 0 && size > 1 {
			groups[i].Lead = max(j.cfg.Lead/(size-1), task.BatchSize)
		}
	}
	return groups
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
