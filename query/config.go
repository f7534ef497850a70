package query

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"time"
)

// Config sets up a [Server]. The zero Config serves this machine alone, on
// 127.0.0.1:7070. To serve any other, set Token, mutual TLS or Insecure.
type Config struct {
	// Addr is the host:port that [Listen] listens on. Port 0 is any that is free.
	Addr string

	// URL is where the other instances reach this one. With Listen the default
	// comes from Addr, or from the machine's name if that is every interface.
	URL string

	// Token, if set, must come with each request as "Authorization: Bearer TOKEN".
	// Instances send it to each other, so all need the same.
	Token string

	// TLS, if not nil, makes Listen serve HTTPS, and is also used to call the other
	// instances. It is mutual if ClientAuth is [tls.RequireAndVerifyClientCert].
	TLS *tls.Config

	// Insecure serves anyone who can reach the address, with no token or certificate.
	Insecure bool

	// Hosts are more names that a request's Host may have, such as a proxy's. With
	// no token or certificate to go by, only those, the URL's, localhost and IP
	// addresses are served, so that a web page cannot pose as the server's own.
	Hosts []string

	// Savepoints is the directory or URL under which POST /v1/savepoints writes.
	// If it is empty, that route refuses.
	Savepoints string

	// Timeout bounds a query or a page. A status waits a fifth of it for the other
	// instances. The default is 10 seconds.
	Timeout time.Duration

	// RetryFor is how long a query looks for a partition that is not available
	// before it fails with [ErrUnavailable]. The default is 3 seconds.
	RetryFor time.Duration

	// MaxQueries and MaxWatches are how many requests of each sort are served at
	// once. More are refused. The defaults are 256 and 64.
	MaxQueries, MaxWatches int

	// Logger receives warnings. The default is [slog.Default].
	Logger *slog.Logger
}

const defaultRetryFor = 3 * time.Second

func (c Config) withDefaults() Config {
	c.Addr, c.Logger = cmp.Or(c.Addr, "127.0.0.1:7070"), cmp.Or(c.Logger, slog.Default())
	c.Timeout, c.RetryFor = cmp.Or(c.Timeout, 10*time.Second), cmp.Or(c.RetryFor, defaultRetryFor)
	c.MaxQueries, c.MaxWatches = cmp.Or(c.MaxQueries, 256), cmp.Or(c.MaxWatches, 64)
	return c
}

func (c Config) check() error {
	errs := []error{checkToken(c.Token)}
	if c.URL != "" {
		errs = append(errs, checkURL("URL", c.URL))
	}
	if c.Timeout < 0 || c.RetryFor < 0 || c.MaxQueries < 0 || c.MaxWatches < 0 {
		errs = append(errs, errors.New("one of Timeout, RetryFor, MaxQueries and MaxWatches is negative; make it positive, or zero for the default"))
	}
	if c.mutual() && c.TLS.ClientCAs == nil {
		errs = append(errs, errors.New("TLS has no ClientCAs, so a certificate from any public authority would be let in; set them to your own"))
	}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("millrace: query.Config: %w", err)
	}
	return nil
}

func (c Config) mutual() bool {
	return c.TLS != nil && c.TLS.ClientAuth == tls.RequireAndVerifyClientCert
}

func (c Config) authenticates() bool { return c.Token != "" || c.mutual() }

// checkToken and checkURL do not quote what they refuse, which may be secret.
func checkToken(token string) error {
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return errors.New("the Token has a space, a line break or a character beyond ASCII; if it comes from a file, trim it")
	}
	return nil
}

func checkURL(what, text string) error {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || strings.ContainsAny(text, "?#") {
		return fmt.Errorf("%s is not of the form http://host:port or https://host:port; it may have a path, but no user or query", what)
	}
	return nil
}
