package query

import (
	"crypto/tls"
	"time"

	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/query/internal/route"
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
	remote *route.Remote
}

// NewClient checks cfg. It makes no connection until the first query.
func NewClient(cfg ClientConfig) (*Client, error) {
	remote, err := route.NewRemote(route.RemoteConfig(cfg))
	if err != nil {
		return nil, err
	}
	c := &Client{job.NewAccess(nil), remote}
	route.SetBackend(c, remote)
	return c, nil
}

// Close closes the connections that are not in use.
func (c *Client) Close() { c.remote.Close() }
