package runenv

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"
)

// An Outage is a server that a source or sink is waiting for.
type Outage struct {
	Server string
	Since  time.Time
	Cause  string // of the latest failure
}

// Outages are those of one job. The zero value has none.
type Outages struct {
	mu      sync.Mutex
	servers map[string]*outage
}

type outage struct {
	Outage
	waiters int
}

// Current returns them in the order of their servers' names.
func (o *Outages) Current() (current []Outage) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, s := range o.servers {
		current = append(current, s.Outage)
	}
	slices.SortFunc(current, func(a, b Outage) int { return strings.Compare(a.Server, b.Server) })
	return current
}

// A Wait is one caller's share of an [Outage], which lasts until all have ended.
type Wait struct {
	all    *Outages
	outage *outage
	logger *slog.Logger
}

// BeginOutage notes that a caller waits for a server, and logs it if it is the first.
func BeginOutage(ctx context.Context, server string, cause error) Wait {
	w := Wait{all: new(Outages), logger: Logger(ctx)}
	if env := EnvOf(ctx); env != nil && env.Outages != nil {
		w.all = env.Outages
	}
	w.all.mu.Lock()
	defer w.all.mu.Unlock()
	if w.outage = w.all.servers[server]; w.outage == nil {
		if w.all.servers == nil {
			w.all.servers = map[string]*outage{}
		}
		w.outage = &outage{Outage: Outage{server, time.Now(), cause.Error()}}
		w.all.servers[server] = w.outage
		w.logger.Warn("a server is unavailable, and is tried again until it answers", "server", server, "cause", cause)
	}
	w.outage.waiters++
	return w
}

// Failed notes the latest failure.
func (w Wait) Failed(cause error) {
	w.all.mu.Lock()
	defer w.all.mu.Unlock()
	w.outage.Cause = cause.Error()
}

// End ends the wait, because the server has answered or the caller has given up.
func (w Wait) End(answered bool) {
	w.all.mu.Lock()
	defer w.all.mu.Unlock()
	if w.outage.waiters--; w.outage.waiters > 0 {
		return
	}
	delete(w.all.servers, w.outage.Server)
	if answered {
		w.logger.Info("a server is available again", "server", w.outage.Server, "after", time.Since(w.outage.Since).Round(time.Millisecond))
	}
}
