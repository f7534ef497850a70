// Package scheduler runs all the tasks of a job in this process. Each has a
// goroutine, which takes turns between its sources and the bounded queues from the
// tasks upstream, and passes barriers and flush markers on.
package scheduler

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/local/internal/barrier"
	"github.com/millrace-streams/millrace/local/internal/queryhost"
	"github.com/millrace-streams/millrace/local/internal/sink"
	"github.com/millrace-streams/millrace/local/internal/source"
)

// A Scheduler is a job whose tasks are joined to each other, and to their sources and sinks.
type Scheduler struct {
	Job     *job.Job
	Queries *queryhost.Host

	settings    job.Settings
	coordinator *barrier.Coordinator
	runners     []*runner     // by task index
	workers     chan struct{} // a token for each task at work; nil for no limit
}

// Open opens a job, and joins its tasks up. coordinator may be nil if they are not to run.
func Open(ctx context.Context, cfg job.Config, sources map[string]*source.Source, sinks map[string]*sink.Sink, coordinator *barrier.Coordinator) (_ *Scheduler, err error) {
	s := &Scheduler{settings: cfg.Settings, coordinator: coordinator}
	if cfg.Workers > 0 {
		s.workers = make(chan struct{}, cfg.Workers)
	}
	cfg.SourceTasks = source.TaskCounts(sources, cfg.Inputs, cfg.Partitions)
	cfg.Connect = func(t *job.Task) (task.Transport, func()) {
		r := &runner{Task: t, scheduler: s, woken: make(chan struct{}, 1)}
		r.sinks, s.runners = sink.NewTask(t, r), append(s.runners, r)
		return r, r.wake
	}
	cfg.Output = func(t *job.Task, out *graph.Output) task.Consumer {
		return s.runners[t.Index].sinks.Add(sinks[out.Topic], out)
	}
	if s.Job, err = job.Open(ctx, cfg); err != nil {
		return nil, err
	}
	s.connect()
	s.Queries = queryhost.New(s.Job, cfg.From.ID, s)
	for i, t := range source.Assign(s.Job, &s.settings, sources, cfg.Inputs) {
		r := s.runners[i]
		r.sources, r.queries = t, s.Queries.Task(r.Task)
	}
	return s, nil
}

// Prepare comes before [Scheduler.Run]. It gives the sinks the id under which they
// stage output, and fills the operators that an edit has added. What that writes is
// committed with the first checkpoint.
func (s *Scheduler) Prepare(runID string) error {
	for _, r := range s.runners {
		r.sinks.RunID = runID
	}
	// A backfill counts as one worker, whichever task it is in.
	s.runners[0].acquireWorker()
	err := s.Job.Backfill(time.Now())
	s.runners[0].releaseWorker()
	if err != nil {
		return errors.Join(err, s.closeConnectors())
	}
	return nil
}

// errOver ends the goroutines of a run that has made its last checkpoint.
var errOver = errors.New("the run is over")

// Run runs the tasks until coordinate returns or something fails. ctx is the one that
// the job was opened with, and the first failure is given to cancel as its cause.
func (s *Scheduler) Run(ctx context.Context, cancel context.CancelCauseFunc, coordinate func() error) error {
	var goroutines sync.WaitGroup
	spawn := func(f func() error) {
		goroutines.Go(func() {
			job.Guard(f, func(err error) {
				if err != nil {
					cancel(err)
				}
			})
		})
	}
	for _, r := range s.runners {
		r.sources.Start(ctx, spawn, r.wake)
		spawn(func() error { return r.run(ctx) })
	}
	spawn(func() error { return s.watch(ctx) })
	spawn(func() error { return cmp.Or(coordinate(), errOver) })
	goroutines.Wait()
	err := context.Cause(ctx)
	if errors.Is(err, errOver) {
		err = nil
	}
	return errors.Join(err, s.closeConnectors())
}

func (s *Scheduler) closeConnectors() (err error) {
	for _, r := range s.runners {
		err = errors.Join(err, r.sources.Close(), r.sinks.Close())
	}
	return err
}

// watch warns of stalls. It has a goroutine of its own because a task that is
// stuck holds up the coordinator too.
func (s *Scheduler) watch(ctx context.Context) error {
	tick := time.NewTicker(max(s.settings.StallAfter/4, source.PollEvery))
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-tick.C:
			s.Job.Watch(time.Now())
		}
	}
}

// Counts returns those of each task, by index. It may be called from any goroutine.
func (s *Scheduler) Counts() []task.Counts {
	counts := make([]task.Counts, len(s.runners))
	for i, r := range s.runners {
		r.mu.Lock()
		counts[i] = r.counts
		r.mu.Unlock()
	}
	return counts
}

// InjectBarrier sends a barrier to each source task.
func (s *Scheduler) InjectBarrier(b *barrier.Barrier) { s.inject(message{barrier: b}) }

// InjectMarker implements [queryhost.Runtime].
func (s *Scheduler) InjectMarker(m *queryhost.FlushMarker) { s.inject(message{marker: m}) }

// RequestCheckpoint implements [queryhost.Runtime].
func (s *Scheduler) RequestCheckpoint() { s.coordinator.RequestCheckpoint() }

func (s *Scheduler) inject(m message) {
	for _, runner := range s.runners {
		if len(runner.Reads) > 0 {
			runner.inbox <- m
		}
	}
}
