package httpapi

import (
	"context"
	"net/http"
	"time"

	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/query/internal/wire"
)

const savepointTimeout = time.Hour

type savepointJSON struct {
	Name     string `json:"name"`
	Location string `json:"location"`
	Stopped  bool   `json:"stopped"`
}

// savepoint takes one under the configured location. The client gives only a
// name, which cannot lead out of it.
func (s *Server) savepoint(w http.ResponseWriter, r *http.Request) error {
	if err := s.checkAdmin(r); err != nil {
		return err
	}
	if s.cfg.Savepoints == "" {
		return wire.Errorf(wire.Forbidden, "the server has nowhere to write savepoints; set Savepoints in its query.Config")
	}
	return s.savepoints.do(func() error {
		var body struct {
			Name string `json:"name"`
			Stop bool   `json:"stop"`
		}
		if err := readBody(w, r, &body); err != nil {
			return err
		}
		if body.Name == "" {
			body.Name = time.Now().UTC().Format("savepoint-20060102T150405.000Z")
		}
		if err := graph.CheckName("the savepoint's name", body.Name); err != nil {
			return wire.Errorf(wire.Invalid, "%v", err)
		}
		location := checkpoint.Within(checkpoint.Absolute(s.cfg.Savepoints), body.Name)
		// A job must not stop and be left with no savepoint because its client has gone.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), savepointTimeout)
		defer cancel()
		if err := s.host.Savepoint(ctx, location, body.Stop); err != nil {
			return err
		}
		reply(w, http.StatusOK, savepointJSON{body.Name, checkpoint.Redact(location), body.Stop})
		return nil
	})
}
