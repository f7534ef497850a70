package query

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/millrace-streams/millrace/internal/host"
	"github.com/millrace-streams/millrace/internal/tap"
)

// ClientConfig sets up a [Client]. Only URLs is required.
type ClientConfig struct {
	// URLs are those of some instances, or of a load balancer. Any one answers for
	// every key, and the next is tried when one fails.
	URLs []string

	// Token is the servers' [Config.Token].
	Token string

	// TLS has the authorities to trust and, for mutual TLS, the client's certificate.
	TLS *tls.Config

	// EncryptedElsewhere says that something else, such as a service mesh, encrypts
	// the traffic. Without it, a Token goes to another machine only over HTTPS.
	EncryptedElsewhere bool

	// Timeout bounds each attempt at a query or a page. The default is 15 seconds.
	Timeout time.Duration

	// RetryFor is how long after a first [ErrUnavailable] the URLs are tried again.
	// The default is 3 seconds.
	RetryFor time.Duration
}

// A Client stands for the [App] in a program outside the application. It is safe
// for concurrent use.
//
// Values come as JSON, so the program needs only types with the fields that it
// wants. If a store's declaration has a Codec, they come in the store's encoding.
type Client struct {
	access
	remote *remote
}

// NewClient checks cfg. It makes no connection until the first query.
func NewClient(cfg ClientConfig) (*Client, error) {
	errs := []error{checkToken("Token", cfg.Token)}
	needsEncryption := (cfg.Token != "" || cfg.TLS != nil) && !cfg.EncryptedElsewhere
	if len(cfg.URLs) == 0 {
		errs = append(errs, errors.New("URLs is empty; give that of at least one instance"))
	}
	for _, u := range cfg.URLs {
		errs = append(errs, checkURL("one of URLs", u, needsEncryption))
	}
	if cfg.Timeout < 0 || cfg.RetryFor < 0 {
		errs = append(errs, errors.New("one of Timeout and RetryFor is negative; make it positive, or zero for the default"))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, fmt.Errorf("millrace: query.ClientConfig: %w", err)
	}
	cfg.Timeout, cfg.RetryFor = cmp.Or(cfg.Timeout, 15*time.Second), cmp.Or(cfg.RetryFor, defaultRetryFor)
	c := &Client{access: host.NewAccess(nil), remote: &remote{cfg: cfg, caller: newCaller(cfg.Token, cfg.TLS, needsEncryption)}}
	host.Backend(c).Store(routed{c.remote})
	return c, nil
}

// Close closes the connections that are not in use.
func (c *Client) Close() { c.remote.caller.http.CloseIdleConnections() }

// remote is the backend of a Client.
type remote struct {
	cfg    ClientConfig
	caller *caller
	turn   atomic.Uint32 // the URL to try first
}

// try calls attempt with one URL after another.
func (r *remote) try(ctx context.Context, attempt func(base string) error) error {
	return retry(ctx, r.cfg.RetryFor, func() (err error) {
		for range r.cfg.URLs {
			turn := r.turn.Load()
			if err = attempt(r.cfg.URLs[turn%uint32(len(r.cfg.URLs))]); err == nil || ctx.Err() != nil || !classify(err).Retryable {
				break
			}
			r.turn.CompareAndSwap(turn, turn+1)
		}
		return err
	})
}

func (r *remote) tryTimed(ctx context.Context, attempt func(ctx context.Context, base string) error) error {
	return r.try(ctx, func(base string) error {
		ctx, cancel := context.WithTimeout(ctx, r.cfg.Timeout)
		defer cancel()
		return attempt(ctx, base)
	})
}

func (r *remote) read(ctx context.Context, q request) (p *page, err error) {
	q.Expect = q.types.expectation()
	err = r.tryTimed(ctx, func(ctx context.Context, base string) (err error) {
		p, err = r.caller.read(ctx, base, q)
		return err
	})
	return p, err
}

func (r *remote) watch(ctx context.Context, q request) (*tap.Watch, error) {
	q.Expect = q.types.expectation()
	w := tap.NewWatch(q.Span, nil)
	return w, r.try(ctx, func(base string) error { return r.caller.watch(ctx, base, q, w) })
}

// listing is the answer of the routes of discovery.
type listing struct {
	Stores    []Store    `json:"stores,omitzero"`
	Instances []Instance `json:"instances,omitzero"`
}

func (r *remote) list(ctx context.Context, path string) (l listing, err error) {
	err = r.tryTimed(ctx, func(ctx context.Context, base string) error { return r.caller.fetchJSON(ctx, base, path, nil, &l) })
	return l, err
}

func (r *remote) stores(ctx context.Context) ([]Store, error) {
	l, err := r.list(ctx, "/v1/stores")
	return l.Stores, err
}

func (r *remote) instances(ctx context.Context) ([]Instance, error) {
	l, err := r.list(ctx, "/v1/instances")
	return l.Instances, err
}
