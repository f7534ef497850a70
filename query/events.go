package query

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/millrace-streams/millrace/internal/tap"
)

// heartbeat is how often a quiet watch shows that it is alive.
const heartbeat = 10 * time.Second

func (s *Server) watch(w http.ResponseWriter, r *http.Request, t target) error {
	q, err := t.request(r.URL.RawQuery)
	if err != nil {
		return err
	}
	return s.watches.serve(func() error {
		return s.stream(w, r, q, func(change *row) (any, error) { return t.present(change) })
	})
}

// changes is watch for a Client or another instance.
func (s *Server) changes(w http.ResponseWriter, r *http.Request, st *store) error {
	return s.peerWatches.serve(func() error {
		q := newRequest(st.Name)
		if err := readBody(w, r, &q); err != nil {
			return err
		}
		stream := func() error {
			return s.stream(w, r, q, func(change *row) (any, error) { return change, change.pack(st, q.JSON) })
		}
		if q.Partitions == nil {
			return s.watches.serve(stream)
		}
		return stream()
	})
}

// stream sends server-sent events: ready, each change, and last an error.
func (s *Server) stream(w http.ResponseWriter, r *http.Request, q request, present func(*row) (any, error)) error {
	ctx, cancel := context.WithCancelCause(r.Context())
	defer cancel(nil)
	defer context.AfterFunc(s.closing, func() { cancel(fail(unavailable, "the server is closing; watch again at another")) })()
	watch, err := s.router.watch(ctx, q)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Cache-Control", "no-store")
	if r.Method == http.MethodHead {
		return nil
	}
	out := events{bufio.NewWriterSize(w, 32<<10), http.NewResponseController(w)}
	out.extend()
	out.send("ready", struct{}{})
	pulse := time.NewTicker(heartbeat)
	defer pulse.Stop()
	for out.flush() && err == nil {
		select {
		case <-pulse.C:
			out.extend()
			fmt.Fprint(out.to, ": alive\n\n")
		case <-watch.News():
			out.extend()
			if err = guard(func() error { return out.forward(watch, present) }); err != nil {
				out.send("error", classify(err))
			}
		}
	}
	return nil // any error has gone out as an event
}

// events writes to a watcher. A failure to write shows at the next flush.
type events struct {
	to      *bufio.Writer
	control *http.ResponseController
}

// extend gives the watcher writeTimeout to take what follows.
func (e events) extend() { _ = e.control.SetWriteDeadline(time.Now().Add(writeTimeout)) }

func (e events) flush() bool { return e.to.Flush() == nil && e.control.Flush() == nil }

// send writes one line of data, since JSON escapes every line break in a value.
func (e events) send(event string, body any) {
	data, err := json.Marshal(body)
	if err != nil {
		event = "error"
		data, _ = json.Marshal(classify(err))
	}
	fmt.Fprintf(e.to, "event: %s\ndata: %s\n\n", event, data)
}

func (e events) forward(w *tap.Watch, present func(*row) (any, error)) error {
	changes, end := w.Take()
	for _, change := range changes {
		body, err := present(new(rowOf(change)))
		if err != nil {
			return err
		}
		e.send("change", body)
	}
	return end
}
