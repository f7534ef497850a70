package query

import (
	"context"
	"net/http"
	"time"

	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/graph"
)

const savepointTimeout = time.Hour

type savepointJSON struct {
	Name     string `json:"name"`
	Location string `json:"location"`
	Stopped  bool   `json:"stopped"`
}

// savepoint takes one under the configured location. The caller gives only a
// name, which cannot lead out of it.
func (s *Server) savepoint(w http.ResponseWriter, r *http.Request) error {
	if err := s.admitAdmin(r); err != nil {
		return err
	}
	if s.cfg.Savepoints == "" {
		return fail(forbidden, "the server has nowhere to write savepoints; set Savepoints in its query.Config")
	}
	return s.savepoints.serve(func() error {
		var ask struct {
			Name string `json:"name"`
			Stop bool   `json:"stop"`
		}
		if err := readBody(w, r, &ask); err != nil {
			return err
		}
		if ask.Name == "" {
			ask.Name = time.Now().UTC().Format("savepoint-20060102T150405.000Z")
		}
		if err := graph.CheckName("the savepoint's name", ask.Name); err != nil {
			return fail(invalid, "%v", err)
		}
		location := checkpoint.Within(checkpoint.Absolute(s.cfg.Savepoints), ask.Name)
		// A job must not stop and be left with no savepoint because its caller has gone.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), savepointTimeout)
		defer cancel()
		if err := s.router.host.Savepoint(ctx, location, ask.Stop); err != nil {
			return err
		}
		reply(w, http.StatusOK, savepointJSON{ask.Name, checkpoint.Redact(location), ask.Stop})
		return nil
	})
}
