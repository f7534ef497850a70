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

	"github.com/millrace-streams/millrace/internal/cleartext"
)

// Config sets up a [Server]. The zero Config serves this machine alone, on
// 127.0.0.1:7070. To serve any other, set TLS with a Token, mutual TLS or Insecure.
type Config struct {
	// Addr is the host:port that [Listen] listens on. Port 0 is any that is free.
	Addr string

	// URL is where the other instances reach this one. With Listen the default
	// comes from Addr, or from the machine's name if that is every interface.
	URL string

	// Token, if set, must come with each request as "Authorization: Bearer TOKEN".
	// Instances send it to each other, so all need the same.
	Token string

	// AdminToken is sent in the place of Token to take a savepoint or stop the
	// application, and also reads. Only a server with no Token, mutual TLS or
	// Insecure does those without one.
	AdminToken string

	// TLS, if not nil, makes Listen serve HTTPS, and is also used to call the other
	// instances. It is mutual if ClientAuth is [tls.RequireAndVerifyClientCert].
	TLS *tls.Config

	// EncryptedElsewhere says that something else, such as a service mesh or a
	// proxy, encrypts the traffic. Without it or TLS, no token is taken from another
	// machine or sent to one.
	EncryptedElsewhere bool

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
	errs := []error{checkToken("Token", c.Token), checkToken("AdminToken", c.AdminToken)}
	if c.AdminToken != "" && c.AdminToken == c.Token {
		errs = append(errs, errors.New("AdminToken is the same as Token, so whoever reads could stop the application; give it a value of its own"))
	}
	if c.URL != "" {
		errs = append(errs, checkURL("URL", c.URL, c.needsEncryption()))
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

// needsEncryption reports whether the server must keep off plain HTTP between machines.
func (c Config) needsEncryption() bool {
	return (c.Token != "" || c.AdminToken != "" || c.TLS != nil) && !c.EncryptedElsewhere
}

const encryptRemedy = "use HTTPS, or set EncryptedElsewhere if something else, such as a service mesh, encrypts the traffic"

// checkToken and checkURL do not quote what they refuse, which may be secret.
func checkToken(what, token string) error {
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return fmt.Errorf("the %s has a space, a line break or a character beyond ASCII; if it comes from a file, trim it", what)
	}
	return nil
}

func checkURL(what, text string, needsEncryption bool) error {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || strings.ContainsAny(text, "?#") {
		return fmt.Errorf("%s is not of the form http://host:port or https://host:port; it may have a path, but no user or query", what)
	}
	if needsEncryption && cleartext.Exposed(text) {
		return fmt.Errorf("%s is http://%s, so tokens and state would cross the network in the clear; %s", what, u.Host, encryptRemedy)
	}
	return nil
}
