package query

import (
	"context"

	"github.com/millrace-streams/millrace/internal/host"
	"github.com/millrace-streams/millrace/internal/tap"
)

// An App is the application that a reader's queries go to: a *local.App, a
// *kafka.App, or the [*Client] of one that runs elsewhere. Another type can be one
// only by embedding one of those.
type App interface{ host.App }

type access = host.Access

// routed gives every backend the one type that an atomic.Value needs.
type routed struct{ backend }

// backendOf returns a Client's, or the router of a runtime's latest Server. One
// that has none gets a router with the default settings.
func backendOf(app App) backend {
	route := host.Backend(app)
	if route.Load() == nil {
		route.CompareAndSwap(nil, routed{newRouter(host.Of(app), Config{}.withDefaults())})
	}
	return route.Load().(routed).backend
}

// A backend answers requests: a router inside the application, or a [Client].
type backend interface {
	read(ctx context.Context, q request) (*page, error)

	// watch returns once every change from then on will reach the Watch, which
	// ends with ctx.
	watch(ctx context.Context, q request) (*tap.Watch, error)

	stores(ctx context.Context) ([]Store, error)
	instances(ctx context.Context) ([]Instance, error)
}
