// Package confluent is what the codecs for a Schema Registry share: the client,
// the framing of records, and the caches of ids and schemas.
package confluent

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/millrace-streams/millrace/internal/cleartext"
)

// Config is documented in package registry.
type Config struct {
	URLs                    []string
	Username, Password      string
	TLS                     *tls.Config
	EncryptedElsewhere      bool
	NoRegister              bool
	UnknownIDsAreBadRecords bool
	RetryFor                time.Duration
	Logger                  *slog.Logger
}

// A Client makes requests of a registry, and retries them.
type Client struct {
	apis    []*sr.Client // one for each URL
	config  Config
	address string // with no password
	mistake error

	answered atomic.Int64 // the index in apis of the last to answer

	// gaveUp is when retrying last ran out. The job is then stopping, and its other
	// partitions must not each wait again.
	gaveUp atomic.Pointer[time.Time]
}

const (
	defaultRetryFor = 15 * time.Second
	requestTimeout  = 5 * time.Second
	maxAnswerBytes  = 16 << 20
)

// NewClient keeps any mistake in config for [Check].
func NewClient(config Config) *Client {
	c := &Client{config: config}
	if len(config.URLs) == 0 {
		c.mistake = errors.New("registry.Config.URLs is empty; give an address such as https://registry.example.com:8081")
		return c
	}
	var urls, shown []string
	for _, address := range config.URLs {
		u, err := url.Parse(address)
		if err != nil || u.Host == "" || strings.Contains(u.Host, ",") || u.Scheme != "http" && u.Scheme != "https" {
			// The text is left out, because it may hold a password.
			c.mistake = errors.New("one of registry.Config.URLs is not an http or https address; give each as in https://registry.example.com:8081")
			return c
		}
		if config.TLS != nil && u.Scheme == "http" {
			c.mistake = fmt.Errorf("registry.Config.TLS is set, but %s would not use it; start the URL with https", u.Redacted())
			return c
		}
		if (config.Username+config.Password != "" || u.User != nil) && cleartext.Exposed(address) && !config.EncryptedElsewhere {
			c.mistake = fmt.Errorf("the registry's password would cross the network to %s in the clear; start the URL with https, or set registry.Config.EncryptedElsewhere if something else encrypts the traffic", u.Host)
			return c
		}
		urls, shown = append(urls, u.String()), append(shown, u.Redacted())
	}
	if config.RetryFor < 0 {
		c.mistake = errors.New("registry.Config.RetryFor is negative; give a duration, or zero for the default")
		return c
	}
	c.address = strings.Join(shown, ", ")
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config.TLS, IdleConnTimeout: 10 * time.Second}
	options := []sr.ClientOpt{
		sr.UserAgent("millrace"),
		sr.HTTPClient(&http.Client{Transport: bounded{transport}, Timeout: requestTimeout}),
	}
	if config.Username != "" || config.Password != "" {
		options = append(options, sr.BasicAuth(config.Username, config.Password))
	}
	for _, u := range urls {
		api, err := sr.NewClient(append(slices.Clip(options), sr.URLs(u))...)
		c.apis, c.mistake = append(c.apis, api), cmp.Or(c.mistake, err)
	}
	return c
}

// bounded limits the size of answers.
type bounded struct{ http.RoundTripper }

func (b bounded) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := b.RoundTripper.RoundTrip(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxAnswerBytes)
	}
	return response, err
}

// Check says what is wrong with a codec's Registry, which may be nil, and Subject.
func Check(c *Client, subject string) error {
	switch {
	case c == nil && subject != "":
		return errors.New("a Subject is set but no Registry; set both, or neither")
	case c == nil:
		return nil
	}
	return c.mistake
}

// orNoSchema catches a server that answers in JSON, but is no registry.
func orNoSchema(err error, found bool) error {
	if err == nil && !found {
		return errors.New("the answer holds no schema")
	}
	return err
}

// Register returns the id of a schema in a subject. Unless the client may not,
// it adds a schema that is new.
func (c *Client) Register(subject string, schema sr.Schema) (int, error) {
	if c.config.NoRegister {
		found, err := c.LookUp(subject, schema)
		return found.ID, err
	}
	return ask(c, fmt.Sprintf("registering a schema in the subject %q", subject), func(ctx context.Context, api *sr.Client) (int, error) {
		id, err := api.RegisterSchema(ctx, subject, schema, -1, -1)
		return id, orNoSchema(err, id != 0)
	})
}

// LookUp finds a schema among the versions of a subject.
func (c *Client) LookUp(subject string, schema sr.Schema) (sr.SubjectSchema, error) {
	return ask(c, fmt.Sprintf("looking for a schema in the subject %q", subject), func(ctx context.Context, api *sr.Client) (sr.SubjectSchema, error) {
		found, err := api.LookupSchema(ctx, subject, schema)
		return found, orNoSchema(err, found.ID != 0)
	})
}

// Latest is the number that stands for a subject's newest version.
const Latest = -1

// Version returns one version of a subject.
func (c *Client) Version(subject string, version int) (sr.SubjectSchema, error) {
	return ask(c, fmt.Sprintf("fetching the subject %q", subject), func(ctx context.Context, api *sr.Client) (sr.SubjectSchema, error) {
		if version != Latest {
			ctx = sr.WithParams(ctx, sr.ShowDeleted) // old records outlive their schemas
		}
		found, err := api.SchemaByVersion(ctx, subject, version)
		qualify(found.References, ContextOf(cmp.Or(found.Subject, subject)))
		return found, orNoSchema(err, found.ID != 0)
	})
}

// A Handle hides a Client in a public type, which embeds it.
type Handle struct{ c *Client }

// Hide returns the Handle of c.
func Hide(c *Client) Handle { return Handle{c} }

func (h Handle) client() *Client { return h.c }

// Of returns the Client in a registry.Client, or nil if that is nil.
func Of[H interface{ client() *Client }](public *H) *Client {
	if public == nil {
		return nil
	}
	return cmp.Or((*public).client(), &Client{mistake: errors.New("the Registry is a zero Client; make it with registry.New")})
}
