package wire

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/millrace-streams/millrace/internal/cleartext"
	"github.com/millrace-streams/millrace/internal/queryable"
)

const (
	// Heartbeat is how often a quiet watch shows that it is alive.
	Heartbeat = 10 * time.Second

	// IdleTimeout is how long a server keeps a connection that is not in use.
	IdleTimeout = 2 * time.Minute

	// FanOut is the most partitions that one query reads at once.
	FanOut = 32

	maxResponseBytes = 64 << 20 // of one response or event
)

// A Client sends requests to instances.
type Client struct {
	HTTP  *http.Client
	token string

	// needsEncryption keeps it from an address that another instance has advertised,
	// if that is plain HTTP on another machine.
	needsEncryption bool
}

// NewClient uses no proxy and follows no redirect, so the token goes only where
// it was sent.
func NewClient(token string, config *tls.Config, needsEncryption bool) *Client {
	return &Client{token: token, needsEncryption: needsEncryption, HTTP: &http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			DialContext: (&net.Dialer{Timeout: 2 * time.Second}).DialContext, TLSClientConfig: config.Clone(), TLSHandshakeTimeout: 5 * time.Second,
			MaxIdleConnsPerHost: 2 * FanOut, IdleConnTimeout: IdleTimeout / 2,
		},
	}}
}

// open returns the body of a successful response. It posts q, if not nil.
func (c *Client) open(ctx context.Context, base, path string, q *Request) (io.ReadCloser, error) {
	if c.needsEncryption && cleartext.Exposed(base) {
		return nil, Errorf(Internal, "%s is not called, since tokens and state would cross the network in the clear; on every instance, %s", base, EncryptRemedy)
	}
	method, body := http.MethodGet, []byte(nil)
	var err error
	if q != nil {
		method = http.MethodPost
		if body, err = json.Marshal(q); err != nil {
			return nil, err
		}
	}
	req, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(base, "/")+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	if c.token != "" {
		req.Header.Set("Authorization", "Bearer "+c.token)
	}
	resp, err := c.HTTP.Do(req)
	if err != nil {
		return nil, unreachable(ctx, base, err)
	}
	if resp.StatusCode == http.StatusOK {
		return resp.Body, nil
	}
	defer func() { _ = resp.Body.Close() }()
	f := new(Error)
	switch err := json.NewDecoder(io.LimitReader(resp.Body, 1<<20)).Decode(f); {
	case err == nil && f.Code != "":
		return nil, f
	case resp.StatusCode >= http.StatusBadGateway:
		return nil, Errorf(Unavailable, "%s has answered %s; try again", base, resp.Status)
	}
	return nil, Errorf(Internal, "%s has answered %s; check that it is the URL of a query server", base, resp.Status)
}

func unreachable(ctx context.Context, base string, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return Errorf(Forbidden, "the certificate of %s is not trusted: %v; set RootCAs in the TLS setting", base, err)
	}
	return Errorf(Unavailable, "%s does not answer: %v; try again", base, err)
}

// Fetch returns the body of a response. It posts q, if not nil.
func (c *Client) Fetch(ctx context.Context, base, path string, q *Request) ([]byte, error) {
	body, err := c.open(ctx, base, path, q)
	if err != nil {
		return nil, err
	}
	defer func() { _ = body.Close() }()
	switch data, err := io.ReadAll(io.LimitReader(body, maxResponseBytes+1)); {
	case err != nil:
		return nil, unreachable(ctx, base, err)
	case len(data) > maxResponseBytes:
		return nil, Errorf(TooLarge, "the answer of %s is over %d MiB; ask for fewer keys at a time", base, maxResponseBytes>>20)
	default:
		return data, nil
	}
}

// FetchJSON is Fetch, and decodes the body.
func (c *Client) FetchJSON(ctx context.Context, base, path string, q *Request, into any) error {
	data, err := c.Fetch(ctx, base, path, q)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, into); err != nil {
		return Errorf(Internal, "the answer of %s cannot be read: %v; check that it is the URL of a query server", base, err)
	}
	return nil
}

func (q *Request) path(route string) string { return "/v1/stores/" + url.PathEscape(q.Store) + route }

// Read returns a page from the instance at base, with its values decoded.
func (c *Client) Read(ctx context.Context, base string, q Request) (*Page, error) {
	p := new(Page)
	if err := c.FetchJSON(ctx, base, q.path("/read"), &q, p); err != nil {
		return nil, err
	}
	for i := range p.Rows {
		if err := p.Rows[i].decodeValue(&q); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// Watch returns once the instance is watching, and adds its changes to w until
// ctx ends.
func (c *Client) Watch(ctx context.Context, base string, q Request, w *queryable.Watch) error {
	ctx, cancel := context.WithCancelCause(ctx)
	idle := time.AfterFunc(3*Heartbeat, func() { cancel(Errorf(Unavailable, "%s has fallen silent; watch again", base)) })
	body, err := c.open(ctx, base, q.path("/changes"), &q)
	if err != nil {
		idle.Stop()
		cancel(nil)
		return err
	}
	go func() {
		defer cancel(nil)
		defer idle.Stop()
		defer func() { _ = body.Close() }()
		lines := bufio.NewScanner(body)
		lines.Buffer(nil, maxResponseBytes)
		var event string
		for lines.Scan() {
			idle.Reset(3 * Heartbeat)
			switch field, value, _ := strings.Cut(lines.Text(), ": "); field {
			case "event":
				event = value
			case "data":
				if err := receive(event, []byte(value), &q, w); err != nil {
					w.End(err)
					return
				}
			}
		}
		w.End(unreachable(ctx, base, cmp.Or(lines.Err(), io.ErrUnexpectedEOF)))
	}()
	return nil
}

func receive(event string, data []byte, q *Request, w *queryable.Watch) error {
	var r Row
	var f Error
	switch event {
	case "error":
		return cmp.Or(json.Unmarshal(data, &f), error(&f))
	case "change":
		if err := json.Unmarshal(data, &r); err != nil {
			return unreachable(context.Background(), "the instance", err) // the line was cut short
		}
		if err := r.decodeValue(q); err != nil {
			return err
		}
		w.Add(r.Row)
	}
	return nil
}

// EncryptRemedy ends each error about traffic that would not be encrypted.
const EncryptRemedy = "use HTTPS, or set EncryptedElsewhere if something else, such as a service mesh, encrypts the traffic"

// CheckToken refuses a token that cannot go in a header. It does not quote it.
func CheckToken(what, token string) error {
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return fmt.Errorf("the %s has a space, a line break or a character beyond ASCII; if it comes from a file, trim it", what)
	}
	return nil
}

// CheckURL refuses the address of a server if it is malformed or unsafe. It does
// not quote it whole, since it may hold a password.
func CheckURL(what, text string, needsEncryption bool) error {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || strings.ContainsAny(text, "?#") {
		return fmt.Errorf("%s is not of the form http://host:port or https://host:port; it may have a path, but no user or query", what)
	}
	if needsEncryption && cleartext.Exposed(text) {
		return fmt.Errorf("%s is http://%s, so tokens and state would cross the network in the clear; %s", what, u.Host, EncryptRemedy)
	}
	return nil
}
