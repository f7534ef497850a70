// Package job makes all the tasks of a plan in one process, gives them their
// backends, and saves and restores them through checkpoints. It leaves it to a
// runtime to move records between them.
package job

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/millrace-streams/millrace/internal/backend"
	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/schema"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// The names of the backends in a manifest.
const (
	Memory = "memory"
	LSM    = "lsm"
)

// Config describes a Job.
type Config struct {
	Plan       *graph.Plan
	Partitions int                      // of the keys
	Inputs     map[string][]task.Origin // the partitions of each topic

	// SourceTasks is how many tasks share the partitions of a topic, outside an
	// ordered stage. The default is one for each.
	SourceTasks map[string]int

	Backend     string
	Dir         string // for the lsm backend's files; empty keeps them in memory
	MemoryBytes int64
	CacheBytes  int64 // zero is off
	MaxAhead    time.Duration
	Logger      *slog.Logger

	// Lead is how many records the sources that meet may read, between them,
	// beyond the slowest. Zero is no limit.
	Lead int64

	// StallAfter is how long a watermark may stand still before [Job.Watch] warns.
	StallAfter time.Duration

	Log  *checkpoint.Log
	From *checkpoint.Manifest // the zero Manifest for a new job

	// FromLog has the blobs of From if that is a savepoint.
	FromLog *checkpoint.Log

	// DropUnclaimed discards the saved stores that the plan does not have.
	DropUnclaimed bool

	// Connect returns the Transport and Wake of a task that is about to be built.
	Connect func(t *Task) (task.Transport, func())

	// Output returns the task.Emit, of the topic's types, that t writes to it with.
	Output func(t *Task, out *graph.Output) any
}

// A Job is the tasks of a plan.
type Job struct {
	Stages [][]*Task // by stage, then partition

	cfg Config
	ids map[string]uint32
	lsm *backend.LSM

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

	backend   backend.Instance // nil if it has no stores
	saved     bool             // some of its stores have saved state
	restoreTo state.Backend    // takes the rows that are copied in at a restore
}

func (t *Task) has(store uint32) bool {
	return slices.ContainsFunc(t.State.Stores(), func(info state.Info) bool { return info.ID == store })
}

// Open builds the tasks and restores their state. The Job must be closed.
func Open(ctx context.Context, cfg Config) (*Job, error) {
	cfg.MemoryBytes, cfg.From = cmp.Or(cfg.MemoryBytes, DefaultMemoryBytes), Renamed(cfg.From, cfg.Plan)
	j := &Job{cfg: cfg, ids: map[string]uint32{}, watcher: Watcher{Logger: cfg.Logger, StallAfter: cfg.StallAfter}}
	for _, s := range cfg.From.Stores {
		j.ids[s.Name] = s.ID
	}
	j.inputs = make(map[[2]string]*checkpoint.Input, len(cfg.From.Inputs))
	for i, in := range cfg.From.Inputs {
		j.inputs[[2]string{in.Topic, in.Partition}] = &cfg.From.Inputs[i]
	}
	var err error
	j.backfill, err = cfg.Plan.Upgrade(Saved(cfg.From, cfg.DropUnclaimed))
	j.placeTasks()
	j.build(ctx)
	err = errors.Join(j.checkSaved(), cfg.Plan.Catalog.Misfits(cfg.From.Schemas), err)
	if err == nil {
		err = cfg.Plan.Catalog.Restore(cfg.From.Schemas, func(rewrites []schema.Rewrite) error {
			j.rewrites = rewrites
			return j.restore(ctx)
		})
	}
	if err != nil {
		return nil, errors.Join(err, j.closeBackends())
	}
	return j, nil
}

// Tasks returns every task, upstream first, in the order of their Index.
func (j *Job) Tasks() []*Task { return slices.Concat(j.Stages...) }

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
	if j.lsm != nil {
		errs = append(errs, j.lsm.Close())
	}
	return errors.Join(errs...)
}
