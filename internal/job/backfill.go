package job

import (
	"time"

	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/task"
)

// Saved describes a checkpoint or savepoint for [graph.Plan.Upgrade].
func Saved(m *checkpoint.Manifest, dropUnclaimed bool) graph.Saved {
	saved := graph.Saved{Lineage: m.Lineage, DropUnclaimed: dropUnclaimed}
	for _, s := range m.Stores {
		saved.Stores = append(saved.Stores, s.Name)
	}
	read := map[string]bool{}
	for _, in := range m.Inputs {
		if !read[in.Topic] && in.Begun() {
			read[in.Topic], saved.Read = true, append(saved.Read, in.Topic)
		}
	}
	return saved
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
