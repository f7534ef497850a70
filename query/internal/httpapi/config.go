package httpapi

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/millrace-streams/millrace/query/internal/route"
	"github.com/millrace-streams/millrace/query/internal/wire"
)

// Config has the fields of query.Config, which documents them.
type Config struct {
	Addr                   string
	URL                    string
	Token                  string
	AdminToken             string
	TLS                    *tls.Config
	EncryptedElsewhere     bool
	Insecure               bool
	Hosts                  []string
	Savepoints             string
	Timeout                time.Duration
	RetryFor               time.Duration
	MaxQueries, MaxWatches int
	Logger                 *slog.Logger
}

func (c Config) withDefaults() Config {
	c.Addr, c.Logger = cmp.Or(c.Addr, "127.0.0.1:7070"), cmp.Or(c.Logger, slog.Default())
	c.Timeout, c.RetryFor = cmp.Or(c.Timeout, route.DefaultTimeout), cmp.Or(c.RetryFor, route.DefaultRetryFor)
	c.MaxQueries, c.MaxWatches = cmp.Or(c.MaxQueries, 256), cmp.Or(c.MaxWatches, 64)
	return c
}

func (c Config) check() error {
	errs := []error{wire.CheckToken("Token", c.Token), wire.CheckToken("AdminToken", c.AdminToken)}
	if c.AdminToken != "" && c.AdminToken == c.Token {
		errs = append(errs, errors.New("AdminToken is the same as Token, so whoever reads could stop the application; give it a value of its own"))
	}
	if c.URL != "" {
		errs = append(errs, wire.CheckURL("URL", c.URL, c.needsEncryption()))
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
