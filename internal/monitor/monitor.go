// Package monitor serves an application's status, health, metrics and console.
package monitor

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/millrace-streams/millrace/internal/job"
)

type monitor struct {
	host        job.Host
	timeout     time.Duration
	fetch       func(ctx context.Context, baseURL, path string) ([]byte, error)
	fingerprint string // of the topology
}

// New returns the routes. fetch does an authenticated GET of a path at another
// instance, and returns the body. A status waits up to timeout for those.
func New(h job.Host, timeout time.Duration, fetch func(ctx context.Context, baseURL, path string) ([]byte, error)) http.Handler {
	return (&monitor{host: h, timeout: timeout, fetch: fetch, fingerprint: fingerprint(h.Plan())}).routes()
}

func (m *monitor) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /v1/status", func(w http.ResponseWriter, r *http.Request) {
		reply(w, http.StatusOK, m.status(r.Context()))
	})
	mux.HandleFunc("GET "+reportPath, func(w http.ResponseWriter, _ *http.Request) {
		reply(w, http.StatusOK, m.report())
	})
	mux.HandleFunc("GET /v1/topology", func(w http.ResponseWriter, _ *http.Request) {
		reply(w, http.StatusOK, topologyOf(m.host.Plan()))
	})
	mux.HandleFunc("GET /healthz", m.probe(func(h Health) bool { return len(h.Problems) == 0 }))
	mux.HandleFunc("GET /readyz", m.probe(func(h Health) bool { return ready(h.Phase) }))
	mux.Handle("GET /metrics", m.metrics())
	mountConsole(mux)
	return mux
}

func reply(w http.ResponseWriter, code int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // only the connection can fail
}
