package route

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/query/internal/wire"
)

// RemoteConfig has the fields of query.ClientConfig, which documents them.
type RemoteConfig struct {
	URLs               []string
	Token              string
	TLS                *tls.Config
	EncryptedElsewhere bool
	Timeout            time.Duration
	RetryFor           time.Duration
}

// A Remote is the Backend of an application that runs elsewhere. It fails over
// from one of its URLs to the next.
type Remote struct {
	cfg    RemoteConfig
	client *wire.Client
	next   atomic.Uint32 // the URL to try first
}

// NewRemote checks cfg. It makes no connection until the first query.
func NewRemote(cfg RemoteConfig) (*Remote, error) {
	errs := []error{wire.CheckToken("Token", cfg.Token)}
	needsEncryption := (cfg.Token != "" || cfg.TLS != nil) && !cfg.EncryptedElsewhere
	if len(cfg.URLs) == 0 {
		errs = append(errs, errors.New("URLs is empty; give that of at least one instance"))
	}
	for _, u := range cfg.URLs {
		errs = append(errs, wire.CheckURL("one of URLs", u, needsEncryption))
	}
	if cfg.Timeout < 0 || cfg.RetryFor < 0 {
		errs = append(errs, errors.New("one of Timeout and RetryFor is negative; make it positive, or zero for the default"))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, fmt.Errorf("millrace: query.ClientConfig: %w", err)
	}
	cfg.Timeout, cfg.RetryFor = cmp.Or(cfg.Timeout, 15*time.Second), cmp.Or(cfg.RetryFor, DefaultRetryFor)
	return &Remote{cfg: cfg, client: wire.NewClient(cfg.Token, cfg.TLS, needsEncryption)}, nil
}

// Close closes the connections that are not in use.
func (r *Remote) Close() { r.client.HTTP.CloseIdleConnections() }

// try calls attempt with one URL after another.
func (r *Remote) try(ctx context.Context, attempt func(base string) error) error {
	return retry(ctx, r.cfg.RetryFor, func() (err error) {
		for range r.cfg.URLs {
			next := r.next.Load()
			if err = attempt(r.cfg.URLs[next%uint32(len(r.cfg.URLs))]); err == nil || ctx.Err() != nil || !wire.Classify(err).Retryable {
				break
			}
			r.next.CompareAndSwap(next, next+1)
		}
		return err
	})
}

func (r *Remote) tryTimed(ctx context.Context, attempt func(ctx context.Context, base string) error) error {
	return r.try(ctx, func(base string) error {
		ctx, cancel := context.WithTimeout(ctx, r.cfg.Timeout)
		defer cancel()
		return attempt(ctx, base)
	})
}

// Read implements [Backend].
func (r *Remote) Read(ctx context.Context, q wire.Request) (p *wire.Page, err error) {
	q.Expect = q.Types.Expectation()
	err = r.tryTimed(ctx, func(ctx context.Context, base string) (err error) {
		p, err = r.client.Read(ctx, base, q)
		return err
	})
	return p, err
}

// Watch implements [Backend].
func (r *Remote) Watch(ctx context.Context, q wire.Request) (*queryable.Watch, error) {
	q.Expect = q.Types.Expectation()
	w := queryable.NewWatch(q.Span, nil)
	return w, r.try(ctx, func(base string) error { return r.client.Watch(ctx, base, q, w) })
}

func (r *Remote) list(ctx context.Context, path string) (l wire.Listing, err error) {
	err = r.tryTimed(ctx, func(ctx context.Context, base string) error { return r.client.FetchJSON(ctx, base, path, nil, &l) })
	return l, err
}

// Stores implements [Backend].
func (r *Remote) Stores(ctx context.Context) ([]wire.Store, error) {
	l, err := r.list(ctx, "/v1/stores")
	return l.Stores, err
}

// Instances implements [Backend].
func (r *Remote) Instances(ctx context.Context) ([]wire.Instance, error) {
	l, err := r.list(ctx, "/v1/instances")
	return l.Instances, err
}
