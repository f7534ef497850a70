// Package job is what the runtimes have in common: their settings, the code that
// builds tasks, gives them backends, and saves and restores them, and the [Host]
// through which they are queried and monitored.
//
// A [Job] is all the tasks of a plan in one process, as local and millracetest run
// them. Kafka's tasks come and go one at a time, so it uses the parts of a Job
// directly: a [Builder], [Backends], and the functions that read a savepoint. Either
// way, the runtime moves the records between the tasks.
package job

import (
	"context"
	"errors"
	"slices"

	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/schema"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// Config describes a Job.
type Config struct {
	Settings // Partitions is required

	Plan   *graph.Plan
	Inputs map[string][]task.Origin // the partitions of each topic

	// SourceTasks is how many tasks share the partitions of a topic, outside an
	// ordered stage. The default is one for each.
	SourceTasks map[string]int

	Dir string // for the lsm backend's files; empty keeps them in memory

	Log  *checkpoint.Log
	From *checkpoint.Manifest // the zero Manifest for a new job

	// FromLog has the blobs of From if that is a savepoint.
	FromLog *checkpoint.Log

	// Discovered is as in [task.Env].
	Discovered func(id uint32) (task.Origin, bool)

	// Connect returns the Transport and Wake of a task that is about to be built.
	Connect func(t *Task) (task.Transport, func())

	// Output returns what t writes to a topic with.
	Output func(t *Task, out *graph.Output) task.Consumer
}

// A Job is the tasks of a plan.
type Job struct {
	Stages [][]*Task // by stage, then partition

	cfg      Config
	ids      map[string]uint32
	lineage  []schema.Lineage
	backends *Backends

	inputs map[[2]string]*checkpoint.Input // of cfg.From, by topic and partition

	watcher  Watcher
	rewrites []schema.Rewrite
	backfill *graph.Backfill // nil if there is none to do
}

// A Task is a task and its place in the Job.
type Task struct {
	*task.Task
	Stage *graph.Stage
	Index int           // among all the Job's tasks
	Reads []task.Origin // the source partitions that it is to read

	backend   *Backend      // nil if it has no stores
	restoreTo state.Backend // takes the rows that are copied in at a restore
}

func (t *Task) has(store uint32) bool {
	return slices.ContainsFunc(t.State.Stores(), func(info state.Info) bool { return info.ID == store })
}

// Open builds the tasks and restores their state. The Job must be closed.
func Open(ctx context.Context, cfg Config) (*Job, error) {
	cfg.Settings, cfg.From = cfg.WithDefaults(), Renamed(cfg.From, cfg.Plan)
	j := &Job{
		cfg: cfg, ids: map[string]uint32{}, lineage: cfg.Plan.LineageAfter(cfg.From.Lineage),
		watcher: Watcher{Logger: cfg.Logger, StallAfter: cfg.StallAfter},
	}
	for _, s := range cfg.From.Stores {
		j.ids[s.Name] = s.ID
	}
	j.inputs = make(map[[2]string]*checkpoint.Input, len(cfg.From.Inputs))
	for i, in := range cfg.From.Inputs {
		j.inputs[[2]string{in.Topic, in.Partition}] = &cfg.From.Inputs[i]
	}
	var refusal error
	j.backfill, refusal = cfg.Plan.Upgrade(Saved(cfg.From, cfg.DropUnclaimedState))
	j.placeTasks()
	j.build(ctx)
	if unclaimed := j.checkSaved(); unclaimed != nil || refusal != nil {
		return nil, errors.Join(unclaimed, cfg.Plan.Catalog.Misfits(cfg.From.Schemas), refusal)
	}
	err := cfg.Plan.Catalog.Restore(cfg.From.Schemas, func(rewrites []schema.Rewrite) error {
		j.rewrites = rewrites
		return j.restore(ctx)
	})
	if err != nil {
		return nil, errors.Join(err, j.closeBackends())
	}
	return j, nil
}

// Plan returns the plan that the tasks are built from.
func (j *Job) Plan() *graph.Plan { return j.cfg.Plan }

// Tasks returns every task, upstream first, in the order of their Index.
func (j *Job) Tasks() []*Task { return slices.Concat(j.Stages...) }

// TaskCounts returns the number of tasks in each stage.
func (j *Job) TaskCounts() (counts []int) {
	for _, tasks := range j.Stages {
		counts = append(counts, len(tasks))
	}
	return counts
}

// Saved returns how far a source partition had been read at the checkpoint that
// the Job started from. It is zero for a new partition.
func (j *Job) Saved(o task.Origin) checkpoint.Input {
	if in := j.inputs[[2]string{o.Topic, o.Partition}]; in != nil {
		return *in
	}
	return checkpoint.Input{Topic: o.Topic, Partition: o.Partition}
}

// stateful returns the tasks of each stage that has stores.
func (j *Job) stateful() (stages [][]*Task) {
	for _, tasks := range j.Stages {
		if len(tasks[0].State.Stores()) > 0 {
			stages = append(stages, tasks)
		}
	}
	return stages
}

// Close discards the working state. No task may be running.
func (j *Job) Close() error {
	j.cfg.Plan.Catalog.Release()
	return j.closeBackends()
}

func (j *Job) closeBackends() error {
	var errs []error
	for _, t := range j.Tasks() {
		if t.backend != nil {
			errs = append(errs, t.backend.Close())
		}
	}
	if j.backends != nil {
		errs = append(errs, j.backends.Close())
	}
	return errors.Join(errs...)
}
