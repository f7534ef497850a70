package query

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/millrace-streams/millrace/internal/host"
	"github.com/millrace-streams/millrace/internal/monitor"
)

// Limits of the server.
const (
	bodyBytes      = 1 << 20
	headerBytes    = 64 << 10 // with the URL
	maxConnections = 4096
	maxObservers   = 1024

	readTimeout  = 10 * time.Second
	writeTimeout = 10 * time.Second // for an answer, or some events, once they are ready
	idleTimeout  = 2 * time.Minute
	closeTimeout = 5 * time.Second
)

// A Server is an [http.Handler] for an application's stores, status, metrics and
// console. GET /v1/openapi.json describes its routes.
type Server struct {
	cfg     Config
	router  *router
	monitor http.Handler
	origins http.CrossOriginProtection

	// What other instances ask has pools of its own, so that two which are both
	// full can still finish each other's queries.
	queries, watches, peerQueries, peerWatches, savepoints pool

	// Nor does a rush of queries fail a health check, or the console, which needs
	// no token, crowd out queries.
	observers pool

	closing context.Context
	close   context.CancelFunc
	http    *http.Server // nil unless it listens
}

// NewServer returns a Server for the caller to mount. Under a prefix, use
// [http.StripPrefix] and put the prefix in [Config.URL]. The readers of app reach
// other instances with its settings from then on.
func NewServer(app App, cfg Config) (*Server, error) {
	if err := cfg.check(); err != nil {
		return nil, err
	}
	h := host.Of(app)
	if h == nil {
		return nil, errors.New("millrace: a query server needs the App of a runtime, and not a Client")
	}
	cfg = cfg.withDefaults()
	s := &Server{
		cfg: cfg, router: newRouter(h, cfg),
		queries:     newPool(cfg.MaxQueries, "queries", "try again, or raise MaxQueries"),
		watches:     newPool(cfg.MaxWatches, "watches", "close one, or raise MaxWatches"),
		peerQueries: newPool(4*cfg.MaxQueries, "queries from other instances", "try again, or raise MaxQueries"),
		peerWatches: newPool(4*cfg.MaxWatches, "watches from other instances", "close one, or raise MaxWatches"),
		observers:   newPool(maxObservers, "requests for status, health, metrics and the console", "try again"),
		savepoints:  newPool(1, "savepoint", "wait for it to finish"),
	}
	s.closing, s.close = context.WithCancel(context.Background())
	s.monitor = monitor.New(h, cfg.Timeout/5, func(ctx context.Context, base, path string) ([]byte, error) {
		return s.router.peers.fetch(ctx, base, path, nil)
	})
	host.Backend(app).Store(routed{s.router})
	if cfg.URL != "" {
		h.Advertise(cfg.URL)
	}
	return s, nil
}

// URL returns where the server is reached, or "" if it has not been told.
func (s *Server) URL() string { return s.cfg.URL }

// Close ends the watches and stops listening. Other requests get five seconds to
// finish. It does nothing to the App.
func (s *Server) Close() error {
	s.close()
	defer s.router.peers.http.CloseIdleConnections()
	if s.http == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	if s.http.Shutdown(ctx) != nil {
		return s.http.Close()
	}
	return nil
}

// ServeHTTP implements [http.Handler].
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if r.ContentLength != 0 {
		// Even a refusal reads on in the body, to keep the connection.
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(readTimeout))
	}
	err := s.admit(r)
	if err == nil {
		err = s.dispatch(w, r)
	}
	if err != nil {
		f := classify(err)
		if f.Retryable {
			w.Header().Set("Retry-After", "1")
		}
		reply(w, f.status(), f)
	}
}

func (s *Server) dispatch(w http.ResponseWriter, r *http.Request) error {
	clean := path.Clean("/" + r.URL.Path)
	switch {
	case s.authorized(r):
	case isProbe(r):
		return s.observe(mute{w}, r)
	case strings.HasPrefix(clean+"/", "/v1/") || strings.HasPrefix(r.URL.Path, "/v1/") || clean == "/metrics":
		w.Header().Set("WWW-Authenticate", "Bearer")
		return fail(unauthorized, "the request lacks the server's token; send it as \"Authorization: Bearer TOKEN\"")
	default:
		// The console's own files hold no data.
		return s.observe(w, r)
	}
	if handle, ours := s.route(r); ours {
		return handle(w, r)
	}
	return s.observe(w, r)
}

func (s *Server) observe(w http.ResponseWriter, r *http.Request) error {
	return s.observers.serve(func() error {
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(s.cfg.Timeout + writeTimeout))
		s.monitor.ServeHTTP(w, r)
		return nil
	})
}

func reply(w http.ResponseWriter, status int, body any) {
	data, err := json.Marshal(body)
	if err != nil {
		status = http.StatusInternalServerError
		data, _ = json.Marshal(classify(err))
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(writeTimeout))
	w.WriteHeader(status)
	_, _ = w.Write(append(data, '\n')) // a caller that has gone needs no answer
}
