package query

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/millrace-streams/millrace/internal/host"
	"github.com/millrace-streams/millrace/internal/tap"
)

// A router answers for the whole application from one of its instances.
type router struct {
	host  host.Host
	named map[string]*store
	peers *caller

	timeout, retryFor time.Duration
}

func newRouter(h host.Host, cfg Config) *router {
	r := &router{host: h, named: map[string]*store{}, peers: newCaller(cfg.Token, cfg.TLS, cfg.needsEncryption()), timeout: cfg.Timeout, retryFor: cfg.RetryFor}
	for _, named := range h.Plan().Named {
		r.named[named.Name] = newStore(h.Plan(), named)
	}
	return r
}

func (r *router) store(name string) (*store, error) {
	if s := r.named[name]; s != nil {
		return s, nil
	}
	return nil, fail(unknownStore, "the topology has no store named %q; it has [%s]", name, strings.Join(slices.Sorted(maps.Keys(r.named)), ", "))
}

// prepare returns the store of a request that is fit to be answered.
func (r *router) prepare(q *request) (*store, error) {
	if err := r.answersFor(q.For); err != nil {
		return nil, err
	}
	s, err := r.store(q.Store)
	if err != nil {
		return nil, err
	}
	for _, at := range q.AtLeast {
		if !r.reads(at.Topic) {
			return nil, fail(invalid, "the topology reads no topic %q, so it would never reach that position; name an input as the topology does", at.Topic)
		}
	}
	q.decode = s.Decode
	return s, s.check(q)
}

func (r *router) reads(topic string) bool {
	for _, stage := range r.host.Plan().Stages {
		for _, in := range stage.Inputs {
			if in.Topic == topic {
				return true
			}
		}
	}
	return false
}

func (r *router) read(ctx context.Context, q request) (*page, error) {
	s, err := r.prepare(&q)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()
	if len(q.Partitions) > 0 {
		return r.readHere(ctx, s, q.Partitions[0], &q)
	}
	layout, err := r.layout(ctx)
	if err != nil {
		return nil, err
	}
	e := errand{router: r, store: s, layout: layout, partitions: layout.Tasks[s.stage]}
	switch {
	case q.Owner:
		return e.owner(q.Keys[0])
	case len(q.Keys) == 1 && s.Placement == tap.Hashed:
		return e.get(ctx, &q)
	case q.Keys != nil:
		return e.lookUp(ctx, q)
	case q.Count:
		return e.count(ctx, q)
	}
	return e.scan(ctx, q)
}

func (r *router) layout(ctx context.Context) (layout host.Assignment, err error) {
	err = retry(ctx, r.retryFor, func() (err error) {
		layout, err = r.host.Assignment()
		return err
	})
	return layout, err
}
