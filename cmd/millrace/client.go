package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace-streams/millrace/internal/cleartext"
	"github.com/millrace-streams/millrace/internal/setting"
)

const (
	defaultAddr      = "127.0.0.1:7070"
	maxResponseBytes = 64 << 20
)

// A client calls a running application. The token has no flag, which would show it
// to everyone on the machine.
type client struct {
	url, tokenFile, ca, cert, key string
	timeout                       time.Duration
	encryptedElsewhere            bool

	token string
	http  *http.Client
}

// needsAdmin is the annotation of a command that does more than read.
const needsAdmin = "admin"

// withClient gives a command the flags of the client, and sets that up before it runs.
func (c *cli) withClient(cmd *cobra.Command) *cobra.Command {
	r, f := &c.client, cmd.Flags()
	f.StringVar(&r.url, "url", "", "the `URL` of any instance (default $MILLRACE_URL, the settings' address, or "+defaultAddr+")")
	f.StringVar(&r.tokenFile, "token-file", "", "a `file` that holds the token (default $MILLRACE_SERVER_TOKEN, or to take a savepoint $MILLRACE_SERVER_ADMIN_TOKEN)")
	f.BoolVar(&r.encryptedElsewhere, "encrypted-elsewhere", false, "send the token to another machine over plain HTTP, which something else encrypts")
	f.StringVar(&r.ca, "tls-ca", "", "a PEM `file` of the authorities to trust")
	f.StringVar(&r.cert, "tls-cert", "", "a PEM `file` of the client's certificate, for mutual TLS")
	f.StringVar(&r.key, "tls-key", "", "a PEM `file` of that certificate's key")
	f.DurationVar(&r.timeout, "timeout", 30*time.Second, "how long to wait for each answer, except that of a savepoint")
	cmd.PreRunE = func(*cobra.Command, []string) error { return c.connect(cmd.Annotations[needsAdmin] != "") }
	return cmd
}

func (c *cli) values() (setting.Values, error) {
	set, err := setting.Load(c.settings, os.Environ())
	if err != nil {
		return setting.Values{}, &exitError{err, exitUsage}
	}
	return setting.Of(set), nil
}

func (c *cli) connect(admin bool) error {
	r := &c.client
	v, err := c.values()
	if err != nil {
		return err
	}
	if r.token = cmp.Or(v.Token, v.AdminToken); admin {
		r.token = cmp.Or(v.AdminToken, v.Token)
	}
	if r.tokenFile != "" {
		token, err := os.ReadFile(r.tokenFile)
		if err != nil {
			return err
		}
		r.token = strings.TrimSpace(string(token))
	}
	if r.ca = cmp.Or(r.ca, v.ServerCA); r.cert == "" && v.Mutual {
		r.cert, r.key = v.ServerCertificate, v.ServerKey
	}
	config, err := setting.TLS(r.ca, r.cert, r.key)
	if err != nil {
		return err
	}
	r.url = strings.TrimSuffix(cmp.Or(r.url, os.Getenv("MILLRACE_URL"), v.Server, v.Listen, defaultAddr), "/")
	switch {
	case strings.Contains(r.url, "://"):
	case r.ca+r.cert+v.ServerCertificate != "":
		r.url = "https://" + r.url
	default:
		r.url = "http://" + r.url
	}
	if u, err := url.Parse(r.url); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || strings.ContainsAny(r.url, "@?#") {
		return errors.New("the URL is not of the form http://host:port or https://host:port; it may have a path, but no user or query")
	}
	if r.token != "" && cleartext.Exposed(r.url) && !r.encryptedElsewhere && !v.ServerEncrypted {
		return fmt.Errorf("the token would cross the network to %s in the clear; use an https URL, or give --encrypted-elsewhere if something else, such as a VPN, encrypts the traffic", r.url)
	}
	// With no proxy and no redirects, the token goes only where it was sent.
	r.http = &http.Client{
		Transport:     &http.Transport{TLSClientConfig: config},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return nil
}

// An apiError is the server's JSON for an error.
type apiError struct {
	Message   string `json:"error"`
	Code      string `json:"code"`
	Retryable bool   `json:"retryable"`
}

func (f apiError) err() error {
	code := map[string]int{
		"invalid": exitUsage, "too_large": exitUsage, "unauthorized": exitDenied, "forbidden": exitDenied,
		"no_value": exitNotFound, "unknown_store": exitNotFound, "outside_history": exitNotFound,
	}[f.Code]
	if f.Retryable {
		code = exitUnavailable
	}
	if f.Code == "unauthorized" {
		f.Message = "the application's token is missing or wrong; set MILLRACE_SERVER_TOKEN, or give --token-file"
	}
	return exit(cmp.Or(code, exitFailed), "%s", f.Message)
}

// call passes the body of a successful answer to read. It posts body, if not nil.
func (c *client) call(ctx context.Context, path string, params url.Values, body io.Reader, read func(io.Reader) error) error {
	method := http.MethodGet
	if body != nil {
		method = http.MethodPost
	}
	req, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(c.url+path+"?"+params.Encode(), "?"), body)
	if err != nil {
		return err
	}
	if req.Header.Set("Content-Type", "application/json"); c.token != "" {
		req.Header.Set("Authorization", "Bearer "+c.token)
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return c.unreachable(err)
	}
	defer func() { _ = resp.Body.Close() }()
	var f apiError
	switch {
	case resp.StatusCode == http.StatusOK:
		return read(resp.Body)
	case json.NewDecoder(io.LimitReader(resp.Body, maxResponseBytes)).Decode(&f) == nil && f.Code != "":
		return f.err()
	case resp.StatusCode >= http.StatusBadGateway:
		return exit(exitUnavailable, "%s has answered %s; try again", c.url, resp.Status)
	}
	return fmt.Errorf("%s has answered %s; check that it is the URL of a Millrace application", c.url, resp.Status)
}

func (c *client) unreachable(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return exit(exitDenied, "the certificate of %s is not trusted: %v; name its authority with --tls-ca", c.url, err)
	}
	if strings.Contains(err.Error(), "remote error: tls") { // an alert has no exported type
		return exit(exitDenied, "%s has refused the connection: %v; give --tls-cert and --tls-key", c.url, err)
	}
	return exit(exitUnavailable, "%s does not answer: %v; check that the application is listening, and give its address with --url", c.url, err)
}

func (c *client) decode(into any) func(io.Reader) error {
	return func(body io.Reader) error {
		data, err := io.ReadAll(io.LimitReader(body, maxResponseBytes))
		if err != nil {
			return c.unreachable(err)
		}
		if err := json.Unmarshal(data, into); err != nil {
			return fmt.Errorf("the answer of %s cannot be read: %w; check that it is the URL of a Millrace application", c.url, err)
		}
		return nil
	}
}

func (c *client) get(ctx context.Context, path string, params url.Values, into any) error {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	return c.call(ctx, path, params, nil, c.decode(into))
}
