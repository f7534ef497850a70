// Package monitor serves an application's status, health, metrics and console.
package monitor

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/millrace-streams/millrace/internal/host"
)

// New returns the routes. fetch does an authenticated GET of a path at another
// instance, and returns the body.
func New(h host.Host, fetch func(ctx context.Context, baseURL, path string) ([]byte, error)) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /v1/report", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(h.Report())
	})
	return mux
}
