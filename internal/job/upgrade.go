package job

import (
	"slices"
	"time"

	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/schema"
	"github.com/millrace-streams/millrace/internal/task"
)

// Saved describes a checkpoint or savepoint for [graph.Plan.Upgrade].
func Saved(m *checkpoint.Manifest, dropUnclaimed bool) graph.Saved {
	saved := graph.Saved{Lineage: m.Lineage, DropUnclaimed: dropUnclaimed, Stages: map[string]int{}}
	for _, s := range m.Stores {
		saved.Stores = append(saved.Stores, s.Name)
		// A savepoint's groups have nothing to do with stages.
		if m.Backend != Savepoint {
			saved.Stages[s.Name] = s.Group
		}
	}
	read := map[string]bool{}
	for _, topic := range m.Discovering { // It may have had partitions that are forgotten.
		read[topic], saved.Read = true, append(saved.Read, topic)
	}
	for _, in := range m.Inputs {
		if !read[in.Topic] && in.Begun() {
			read[in.Topic], saved.Read = true, append(saved.Read, in.Topic)
		}
	}
	return saved
}

// Renamed returns a checkpoint or savepoint with its stores under the names that a
// plan has for them.
func Renamed(m *checkpoint.Manifest, plan *graph.Plan) *checkpoint.Manifest {
	return Rename(m, plan.Renames(m.Lineage).Apply)
}

// Rename returns a copy of m in which each store has the name that rename gives it.
func Rename(m *checkpoint.Manifest, rename func(string) string) *checkpoint.Manifest {
	renamed := *m
	renamed.Lineage, renamed.Schemas = schema.Rename(m.Lineage, rename), schema.RenameStores(m.Schemas, rename)
	renamed.Stores, renamed.Scalars = slices.Clone(m.Stores), slices.Clone(m.Scalars)
	for i, s := range m.Stores {
		renamed.Stores[i].Name = rename(s.Name)
	}
	for i, s := range m.Scalars {
		renamed.Scalars[i].Name = rename(s.Name)
	}
	return &renamed
}

// Backfill fills what an edit has added from the saved tables. It comes before any
// task runs, and the next checkpoint makes it count.
func (j *Job) Backfill(now time.Time) error {
	if j.backfill == nil {
		return nil
	}
	tasks := make([][]*task.Task, len(j.Stages))
	for i, stage := range j.Stages {
		for _, t := range stage {
			tasks[i] = append(tasks[i], t.Task)
		}
	}
	j.cfg.Logger.Info("filling the operators that are new from the saved tables")
	return j.backfill.Run(tasks, now.UnixMilli())
}
