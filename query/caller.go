package query

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/millrace-streams/millrace/internal/cleartext"
	"github.com/millrace-streams/millrace/internal/tap"
)

// answerBytes is the most that a caller reads of one answer or event.
const answerBytes = 64 << 20

// A caller makes requests of instances.
type caller struct {
	http  *http.Client
	token string

	// needsEncryption keeps it from an address that another instance has advertised,
	// if that is plain HTTP on another machine.
	needsEncryption bool
}

// newCaller uses no proxy and follows no redirect, so the token goes only where
// it was sent.
func newCaller(token string, config *tls.Config, needsEncryption bool) *caller {
	return &caller{token: token, needsEncryption: needsEncryption, http: &http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			DialContext: (&net.Dialer{Timeout: 2 * time.Second}).DialContext, TLSClientConfig: config.Clone(), TLSHandshakeTimeout: 5 * time.Second,
			MaxIdleConnsPerHost: 2 * fanOut, IdleConnTimeout: idleTimeout / 2,
		},
	}}
}

// open returns the body of an answer that is a success. It posts q, if not nil.
func (c *caller) open(ctx context.Context, base, path string, q *request) (io.ReadCloser, error) {
	if c.needsEncryption && cleartext.Exposed(base) {
		return nil, fail(internal, "%s is not called, since tokens and state would cross the network in the clear; on every instance, %s", base, encryptRemedy)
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
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, unreachable(ctx, base, err)
	}
	if resp.StatusCode == http.StatusOK {
		return resp.Body, nil
	}
	defer func() { _ = resp.Body.Close() }()
	f := new(failure)
	switch err := json.NewDecoder(io.LimitReader(resp.Body, 1<<20)).Decode(f); {
	case err == nil && f.Code != "":
		return nil, f
	case resp.StatusCode >= http.StatusBadGateway:
		return nil, fail(unavailable, "%s has answered %s; try again", base, resp.Status)
	}
	return nil, fail(internal, "%s has answered %s; check that it is the URL of a query server", base, resp.Status)
}

func unreachable(ctx context.Context, base string, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return fail(forbidden, "the certificate of %s is not trusted: %v; set RootCAs in the TLS setting", base, err)
	}
	return fail(unavailable, "%s does not answer: %v; try again", base, err)
}

func (c *caller) fetch(ctx context.Context, base, path string, q *request) ([]byte, error) {
	body, err := c.open(ctx, base, path, q)
	if err != nil {
		return nil, err
	}
	defer func() { _ = body.Close() }()
	switch data, err := io.ReadAll(io.LimitReader(body, answerBytes+1)); {
	case err != nil:
		return nil, unreachable(ctx, base, err)
	case len(data) > answerBytes:
		return nil, fail(tooLarge, "the answer of %s is over %d MiB; ask for fewer keys at a time", base, answerBytes>>20)
	default:
		return data, nil
	}
}

func (c *caller) fetchJSON(ctx context.Context, base, path string, q *request, into any) error {
	data, err := c.fetch(ctx, base, path, q)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, into); err != nil {
		return fail(internal, "the answer of %s cannot be read: %v; check that it is the URL of a query server", base, err)
	}
	return nil
}

func (q *request) path(route string) string { return "/v1/stores/" + url.PathEscape(q.Store) + route }

func (c *caller) read(ctx context.Context, base string, q request) (*page, error) {
	p := new(page)
	if err := c.fetchJSON(ctx, base, q.path("/read"), &q, p); err != nil {
		return nil, err
	}
	for i := range p.Rows {
		if err := p.Rows[i].unpack(&q); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// watch returns once the instance is watching, and adds its changes to w until
// ctx ends.
func (c *caller) watch(ctx context.Context, base string, q request, w *tap.Watch) error {
	ctx, cancel := context.WithCancelCause(ctx)
	silence := time.AfterFunc(3*heartbeat, func() { cancel(fail(unavailable, "%s has fallen silent; watch again", base)) })
	body, err := c.open(ctx, base, q.path("/changes"), &q)
	if err != nil {
		silence.Stop()
		cancel(nil)
		return err
	}
	go func() {
		defer cancel(nil)
		defer silence.Stop()
		defer func() { _ = body.Close() }()
		lines := bufio.NewScanner(body)
		lines.Buffer(nil, answerBytes)
		var event string
		for lines.Scan() {
			silence.Reset(3 * heartbeat)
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

func receive(event string, data []byte, q *request, w *tap.Watch) error {
	var r row
	var f failure
	switch event {
	case "error":
		return cmp.Or(json.Unmarshal(data, &f), error(&f))
	case "change":
		if err := json.Unmarshal(data, &r); err != nil {
			return unreachable(context.Background(), "the instance", err) // the line was cut short
		}
		if err := r.unpack(q); err != nil {
			return err
		}
		w.Add(r.change())
	}
	return nil
}
