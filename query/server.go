package query

import (
	"net/http"

	"github.com/millrace-streams/millrace/query/internal/httpapi"
)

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
