// Package kafka runs a topology on Apache Kafka, on as many instances as are
// started with the same Application. Each topic is the Kafka topic of its name.
//
// Output, state and input offsets are committed in one transaction, so every
// record counts exactly once for a reader with isolation.level=read_committed,
// whichever instances crash, stall, come or go.
package kafka

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/host"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
)

// An App is one instance of an application, ready to run.
type App struct {
	access
	cfg  Config
	plan *plan.Physical

	mu      sync.Mutex
	running bool
	current *session // nil between sessions
	url     string
	totals  totals
}

type access = host.Access

// Stats describe this instance in the current or last call of [App.Run].
type Stats struct {
	// Counts include the records that were processed again after an abort.
	millrace.Counts

	// Commits counts its transactions. Aborts counts the times that it dropped its
	// uncommitted work, because its tasks had moved or a commit had failed.
	Commits, Aborts int64

	// Checkpoints counts those of all its tasks.
	Checkpoints int64

	// Replayed counts the changelog records that it has applied.
	Replayed int64

	// Skipped counts the offsets that [Config.SkipGaps] has passed over.
	Skipped int64

	// Active, Restoring and Standby count its tasks in each role.
	Active, Restoring, Standby int

	// Finished says that all the instances of a Bounded application have read
	// their input and committed their output.
	Finished bool
}

// New checks a topology and the settings, and reports all their mistakes
// together. It does not connect.
func New(topology *millrace.Topology, cfg Config) (*App, error) {
	cfg, cfgErr := cfg.withDefaults()
	physical, err := plan.New(graph.Of(topology), plan.Options{Application: cfg.Application, Reshuffle: cfg.Reshuffle, Partitions: cfg.Partitions, Bounded: cfg.Bounded}, nil)
	if err := errors.Join(err, cfgErr); err != nil {
		return nil, err
	}
	a := &App{cfg: cfg, plan: physical}
	a.access = host.NewAccess(instance{a})
	return a, nil
}

// Run joins the application and processes its share of the records until ctx
// ends, something fails, or a Bounded application has finished.
//
// The end of ctx commits, hands the tasks to the other instances, and fires
// nothing; Run then returns nil. A lost connection or a rebalance is no failure,
// but a function that never returns is, and so is any that repeats with no progress.
func (a *App) Run(ctx context.Context) error {
	var already bool
	a.update(func() {
		if already, a.running = a.running, true; !already {
			a.totals = totals{}
		}
	})
	if already {
		return errors.New("millrace: the App is already running; make another, with a StateDir of its own")
	}

	// A stop has to leave the clients running for a last commit.
	hard, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	defer cancel(nil)
	result, stuck := make(chan error, 1), make(chan error, 1)
	go job.Guard(func() error { return a.runOnce(hard, ctx, stuck) }, func(err error) {
		err = job.RunError(err)
		a.update(func() { a.running, a.totals.over, a.totals.failure = false, true, err })
		result <- err
	})
	select {
	case err := <-result:
		return err
	case cause := <-stuck:
		return a.leaveBehind(cause, result)
	case <-ctx.Done():
	}
	late := fmt.Errorf("the instance did not stop within %v, and its tasks will go on from their last commit; look for a blocked function or an unreachable broker, or raise StopTimeout", a.cfg.StopTimeout)
	for range 2 {
		select {
		case err := <-result:
			return err
		case cause := <-stuck:
			return a.leaveBehind(cause, result)
		case <-time.After(a.cfg.StopTimeout):
			cancel(late)
		}
	}
	return fmt.Errorf("millrace: %w; the state directory stays locked until that function returns", late)
}

// leaveBehind ends a Run whose function is blocked, unless that heeds its context.
func (a *App) leaveBehind(cause error, result <-chan error) error {
	select {
	case err := <-result:
		return err
	case <-time.After(time.Second):
	}
	err := fmt.Errorf("millrace: %w; the state directory stays locked until that function returns or the process ends", cause)
	a.update(func() { a.current, a.totals.over, a.totals.failure = nil, true, err })
	return err
}

// Stats may be called from any goroutine.
func (a *App) Stats() Stats {
	t, s := a.snapshot()
	stats := t.Stats
	for _, r := range s.all() {
		switch view := r.currentView(); view.role {
		case host.Active:
			stats.Active++
		case host.Loading:
			stats.Restoring++
		case host.Standby:
			stats.Standby++
		}
	}
	stats.Counts = millrace.Counts(t.counts)
	return stats
}

// Status says where event time stands in this instance's tasks, and what holds it.
// It may be called from any goroutine. Package query serves that of all instances.
func (a *App) Status() millrace.Status {
	_, s := a.snapshot()
	if s == nil {
		return millrace.Status{At: time.Now().UTC()}
	}
	return job.StatusOf(s.Plan, s.TaskCounts, s.taskReports(), time.Now())
}

func (a *App) update(change func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change()
}

func (a *App) snapshot() (t totals, s *session) {
	a.update(func() { t, s = a.totals, a.current })
	return t, s
}

func (a *App) advertised() (url string) {
	a.update(func() { url = a.url })
	return url
}
