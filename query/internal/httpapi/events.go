package httpapi

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/query/internal/route"
	"github.com/millrace-streams/millrace/query/internal/wire"
)

func (s *Server) watch(w http.ResponseWriter, r *http.Request, t target) error {
	q, err := t.request(r.URL.RawQuery)
	if err != nil {
		return err
	}
	return s.watches.do(func() error {
		return s.stream(w, r, q, func(change *wire.Row) (any, error) { return rowToJSON(t.Store, change) })
	})
}

// changes is watch for a query.Client or another instance.
func (s *Server) changes(w http.ResponseWriter, r *http.Request, st *route.Store) error {
	return serveWire(w, r, st, s.peerWatches, s.watches, func(q wire.Request) error {
		return s.stream(w, r, q, func(change *wire.Row) (any, error) { return change, encodeValue(st, change, q.JSON) })
	})
}

// stream sends server-sent events: ready, each change, and last an error.
func (s *Server) stream(w http.ResponseWriter, r *http.Request, q wire.Request, encode func(*wire.Row) (any, error)) error {
	ctx, cancel := context.WithCancelCause(r.Context())
	defer cancel(nil)
	defer context.AfterFunc(s.closing, func() { cancel(wire.Errorf(wire.Unavailable, "the server is closing; watch again at another")) })()
	watch, err := s.router.Watch(ctx, q)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Cache-Control", "no-store")
	if r.Method == http.MethodHead {
		return nil
	}
	out := eventWriter{bufio.NewWriterSize(w, 32<<10), http.NewResponseController(w)}
	out.extend()
	out.send("ready", struct{}{})
	ticker := time.NewTicker(wire.Heartbeat)
	defer ticker.Stop()
	for out.flush() && err == nil {
		select {
		case <-ticker.C:
			out.extend()
			fmt.Fprint(out.to, ": alive\n\n")
		case <-watch.News():
			out.extend()
			if err = out.forward(watch, encode); err != nil {
				out.send("error", wire.Classify(err))
			}
		}
	}
	return nil // any error has gone out as an event
}

// An eventWriter writes to a watcher. A failure to write shows at the next flush.
type eventWriter struct {
	to      *bufio.Writer
	control *http.ResponseController
}

// extend gives the watcher writeTimeout to take what follows.
func (e eventWriter) extend() { _ = e.control.SetWriteDeadline(time.Now().Add(writeTimeout)) }

func (e eventWriter) flush() bool { return e.to.Flush() == nil && e.control.Flush() == nil }

// send writes one line of data, since JSON escapes every line break in a value.
func (e eventWriter) send(event string, body any) {
	data, err := json.Marshal(body)
	if err != nil {
		event = "error"
		data, _ = json.Marshal(wire.Classify(err))
	}
	fmt.Fprintf(e.to, "event: %s\ndata: %s\n\n", event, data)
}

func (e eventWriter) forward(w *queryable.Watch, encode func(*wire.Row) (any, error)) (err error) {
	defer state.Recover(&err) // a value's MarshalJSON may panic
	changes, end := w.Take()
	for _, change := range changes {
		body, err := encode(&wire.Row{Row: change})
		if err != nil {
			return err
		}
		e.send("change", body)
	}
	return end
}
