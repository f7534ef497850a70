// Package route takes a query to the partitions that can answer it.
//
// A [Reader] makes the requests, and sends them to its application's [Backend].
// Inside the application that is a [Router], which reads local partitions, forwards
// to other instances and merges their pages. In another program it is a [Remote].
package route

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/query/internal/wire"
)

// A Backend answers requests: a [Router] or a [Remote].
type Backend interface {
	Read(ctx context.Context, q wire.Request) (*wire.Page, error)

	// Watch returns once every change from then on will reach the Watch, which
	// ends with ctx.
	Watch(ctx context.Context, q wire.Request) (*queryable.Watch, error)

	Stores(ctx context.Context) ([]wire.Store, error)
	Instances(ctx context.Context) ([]wire.Instance, error)
}

// boxedBackend gives every Backend the one type that an atomic.Value needs.
type boxedBackend struct{ Backend }

// SetBackend sends an App's queries to b from now on.
func SetBackend(app job.App, b Backend) { job.QueryBackend(app).Store(boxedBackend{b}) }

// backendOf gives an App that has no Backend a Router with the default settings.
func backendOf(app job.App) Backend {
	b := job.QueryBackend(app)
	if b.Load() == nil {
		b.CompareAndSwap(nil, boxedBackend{NewRouter(job.HostOf(app), wire.NewClient("", nil, false), DefaultTimeout, DefaultRetryFor)})
	}
	return b.Load().(boxedBackend).Backend
}

// withContext classifies the error of a query, and wraps that of ctx if it has ended.
func withContext(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("%w: %w", wire.Classify(err), ctx.Err())
	}
	return wire.Classify(err)
}

// retry calls attempt until it succeeds, fails for good, or has been failing for
// retryFor.
func retry(ctx context.Context, retryFor time.Duration, attempt func() error) error {
	var giveUp time.Time
	for pause := 2 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		err := attempt()
		if err == nil || ctx.Err() != nil || !wire.Classify(err).Retryable {
			return err
		}
		if giveUp.IsZero() {
			giveUp = time.Now().Add(retryFor)
		}
		if time.Until(giveUp) < pause {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(pause/2 + rand.N(pause/2)):
		}
	}
}
