// Package local runs a topology inside this process, on all its cores, with no
// broker. Topics are bound to sources and sinks, such as those of package file.
//
// State, input positions and output are committed together at each checkpoint.
// After a crash or a stop, running again goes on from the last one, and every
// record counts exactly once.
package local

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/local/internal/barrier"
	"github.com/millrace-streams/millrace/local/internal/cond"
	"github.com/millrace-streams/millrace/local/internal/scheduler"
	"github.com/millrace-streams/millrace/local/internal/sink"
	"github.com/millrace-streams/millrace/local/internal/source"
)

var (
	// ErrFenced marks a run that has stopped because a newer one uses its
	// checkpoint location. Running it again would stop the newer one in turn.
	ErrFenced = checkpoint.ErrFenced

	// ErrDamaged marks a file of a checkpoint or savepoint that is missing or
	// has changed. Running again does not help.
	ErrDamaged = checkpoint.ErrDamaged
)

// An App is a topology that is ready to run.
type App struct {
	access

	cfg     job.Settings
	plan    *graph.Plan
	sources map[string]*source.Source
	sinks   map[string]*sink.Sink
	inboxes map[string]inbox

	mu      sync.Mutex
	current *run // nil between runs
	locked  bool // this App has the state directory, for a run or a savepoint
	ran     bool
	changed cond.Cond // of these three
	jobs    []string
	stats   Stats

	watched *scheduler.Scheduler // nil between runs
	status  millrace.Status      // at the end of the last

	storageStats StorageStats

	serving serving
}

// Stats describe the current or last call of [App.Run].
type Stats struct {
	millrace.Counts

	// Checkpoints is how many it has committed.
	Checkpoints int64

	// Resumed says that it went on from an earlier run's checkpoint.
	Resumed bool

	// Finished says that all input has been read and all output committed.
	Finished bool
}

// New checks a topology and its bindings, and reports all their errors
// together. Every topic that the topology reads or writes needs one binding.
func New(topology *millrace.Topology, cfg Config, bindings ...Binding) (*App, error) {
	settings, cfgErr := cfg.settings()
	plan, err := graph.Of(topology).Plan()
	if err != nil {
		return nil, errors.Join(err, cfgErr)
	}
	a := &App{cfg: settings, plan: plan, sources: map[string]*source.Source{}, sinks: map[string]*sink.Sink{}, inboxes: map[string]inbox{}}
	if err := errors.Join(cfgErr, a.bind(bindings)); err != nil {
		return nil, err
	}
	a.access = job.NewAccess(instance{a})
	return a, nil
}

// Run processes records until all input has ended, ctx ends, or something fails.
//
// The end of the input fires every window and finishes the job: running it again
// adds nothing, and fails with [ErrInputChanged] if the input is no longer the
// same. The end of ctx stops the job with a last checkpoint and fires nothing.
// Run returns nil in both cases, and [Stats.Finished] tells them apart.
//
// Go cannot end a function, source or sink that ignores its context. Run gives up
// on one after [Config.StopTimeout], and the state directory stays locked until
// it returns.
func (a *App) Run(ctx context.Context) error {
	result := make(chan error, 2)
	go job.Guard(func() error { return a.runOnce(ctx, result) }, func(err error) { result <- err })
	return <-result
}

func (a *App) runOnce(ctx context.Context, abandon chan<- error) (err error) {
	release, err := a.claimInboxes()
	defer func() { release(err) }()
	if err != nil {
		return err
	}
	r := &run{App: a, abandon: abandon, coordinator: barrier.NewCoordinator(a.cfg)}
	defer r.coordinator.Close()
	if !a.announce(r) {
		return fmt.Errorf("millrace: the state directory %s is in use by another run of this App; wait for that Run to return", a.cfg.StateDir)
	}
	defer a.update(func() { a.current = nil })
	if a.awaitSavepoints(ctx) != nil {
		return nil // A stop is no failure.
	}
	return job.RunError(a.exclusively(func() (err error) {
		a.update(func() {
			a.stats = Stats{}
			a.status, a.storageStats = millrace.Status{}, StorageStats{}
			a.serving.begin()
		})
		defer func() { r.recordEnd(err) }()
		return r.run(ctx)
	}))
}

// Stats may be called from any goroutine.
func (a *App) Stats() Stats {
	a.mu.Lock()
	defer a.mu.Unlock()
	stats := a.stats
	if a.watched != nil {
		stats.Counts = totalCounts(a.watched)
	}
	return stats
}

func totalCounts(tasks *scheduler.Scheduler) millrace.Counts {
	var total task.Counts
	for _, counts := range tasks.Counts() {
		total.Add(counts)
	}
	return millrace.Counts(total)
}

// Jobs returns the ids that sinks know the job by, once a run has started. The
// last is its own, and any before it are of the jobs whose savepoints led to it.
// After a restart, sinks get the id with "-r" and the number of the run added.
func (a *App) Jobs() (ids []string) {
	a.update(func() { ids = slices.Clone(a.jobs) })
	return ids
}

func (a *App) update(change func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change()
}
