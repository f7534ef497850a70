package route

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/query/internal/wire"
)

// The defaults of how long a query may take, and may look for a partition.
const (
	DefaultTimeout  = 10 * time.Second
	DefaultRetryFor = 3 * time.Second
)

// A Router answers for the whole application from one of its instances.
type Router struct {
	host  job.Host
	named map[string]*Store
	peers *wire.Client

	timeout, retryFor time.Duration
}

// NewRouter returns the Router of h, which reaches other instances through peers.
func NewRouter(h job.Host, peers *wire.Client, timeout, retryFor time.Duration) *Router {
	r := &Router{host: h, named: map[string]*Store{}, peers: peers, timeout: timeout, retryFor: retryFor}
	for _, named := range h.Plan().Named {
		r.named[named.Name] = newStore(h.Plan(), named)
	}
	return r
}

// Store finds a store by its name.
func (r *Router) Store(name string) (*Store, error) {
	if s := r.named[name]; s != nil {
		return s, nil
	}
	return nil, wire.Errorf(wire.UnknownStore, "the topology has no store named %q; it has [%s]", name, strings.Join(slices.Sorted(maps.Keys(r.named)), ", "))
}

// prepare returns the store of a request, once it has checked the request.
func (r *Router) prepare(q *wire.Request) (*Store, error) {
	if err := r.checkIdentity(q.For); err != nil {
		return nil, err
	}
	s, err := r.Store(q.Store)
	if err != nil {
		return nil, err
	}
	for _, at := range q.AtLeast {
		if !r.readsTopic(at.Topic) {
			return nil, wire.Errorf(wire.Invalid, "the topology reads no topic %q, so it would never reach that position; name an input as the topology does", at.Topic)
		}
	}
	q.Decode = s.decode
	return s, s.check(q)
}

func (r *Router) readsTopic(topic string) bool {
	for _, stage := range r.host.Plan().Stages {
		for _, in := range stage.Inputs {
			if in.Topic == topic {
				return true
			}
		}
	}
	return false
}

// Read implements [Backend].
func (r *Router) Read(ctx context.Context, q wire.Request) (*wire.Page, error) {
	s, err := r.prepare(&q)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()
	if len(q.Partitions) > 0 {
		return r.readLocal(ctx, s, q.Partitions[0], &q)
	}
	assignment, err := r.waitForAssignment(ctx)
	if err != nil {
		return nil, err
	}
	rr := routedRequest{Router: r, store: s, assignment: assignment, partitions: assignment.Tasks[s.stage]}
	switch {
	case q.Owner:
		return rr.owner(q.Keys[0])
	case len(q.Keys) == 1 && s.Placement == queryable.Hashed:
		return rr.get(ctx, &q)
	case q.Keys != nil:
		return rr.lookUp(ctx, q)
	case q.Count:
		return rr.count(ctx, q)
	}
	return rr.scan(ctx, q)
}

func (r *Router) waitForAssignment(ctx context.Context) (assignment job.Assignment, err error) {
	err = retry(ctx, r.retryFor, func() (err error) {
		assignment, err = r.host.Assignment()
		return err
	})
	return assignment, err
}
