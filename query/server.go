package query

import (
	"crypto/tls"
	"log/slog"
	"net/http"
	"time"

	"github.com/millrace-streams/millrace/query/internal/httpapi"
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

// A Server is an [http.Handler] for an application's stores, status, metrics and
// console. GET /v1/openapi.json describes its routes.
type Server struct {
	// An interface keeps net/http's generic types from being compiled in the caller's package.
	api interface {
		http.Handler
		URL() string
		Close() error
	}
}

// Listen is [NewServer], and serves on [Config.Addr] until [Server.Close]. Call it
// before the App's Run, so that the other instances learn of it as it joins.
func Listen(app App, cfg Config) (*Server, error) {
	return serverOf(httpapi.Listen(app, httpapi.Config(cfg)))
}

// NewServer returns a Server for the caller to mount. Under a prefix, use
// [http.StripPrefix] and put the prefix in [Config.URL]. The readers of app reach
// other instances with its settings from then on.
func NewServer(app App, cfg Config) (*Server, error) {
	return serverOf(httpapi.NewServer(app, httpapi.Config(cfg)))
}

func serverOf(api *httpapi.Server, err error) (*Server, error) {
	if err != nil {
		return nil, err
	}
	return &Server{api}, nil
}

// URL returns where the server is reached, or "" if it has not been told.
func (s *Server) URL() string { return s.api.URL() }

// Close ends the watches and stops listening. Other requests get five seconds to
// finish. It does nothing to the App.
func (s *Server) Close() error { return s.api.Close() }

// ServeHTTP implements [http.Handler].
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.api.ServeHTTP(w, r) }
