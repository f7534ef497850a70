package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"golang.org/x/sys/cpu"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/task"
)

// A sink is a [Sink] bound to a topic, without its types.
type sink interface {
	Commit(ctx context.Context, receipts []string) error
	Discard(ctx context.Context, job string) error

	// try opens a Writer that is only to be closed.
	try(ctx context.Context, job string) (io.Closer, error)

	// open adds a writer to r, and returns its task.Emit.
	open(r *runner, out *graph.Output) any
}

// A writer is one task's use of a sink.
type writer interface {
	flush()
	prepare(checkpoint int64, receipts map[string]string) error
	close() error
}

type boundSink[K comparable, V, T any] struct {
	Sink[T]
	emitter func(*sinkWriter[T]) task.Emit[K, V]
}

func bindSink[K comparable, V, T any](topic millrace.Topic[K, V], to Sink[T], emitter func(*sinkWriter[T]) task.Emit[K, V]) Binding {
	b := Binding{topic: topic.Name, types: graph.TypesOf[K, V]()}
	if to != nil {
		b.sink = boundSink[K, V, T]{to, emitter}
	}
	return b
}

func (s boundSink[K, V, T]) open(r *runner, out *graph.Output) any {
	w := &sinkWriter[T]{runner: r, out: out, sink: s.Sink}
	r.writers = append(r.writers, w)
	return s.emitter(w)
}

// A sinkWriter gathers rows into batches for a [Writer], which it opens at the first.
type sinkWriter[T any] struct {
	_      cpu.CacheLinePad
	runner *runner
	out    *graph.Output
	sink   Sink[T]
	to     Writer[T]

	rows []T
	rowOrigins
	millis int64 // the last row's timestamp, and its Time
	time   time.Time
	_      cpu.CacheLinePad
}

// rowOrigins says where the buffered rows came from, in case one fails. It has no type
// parameter, so that its method is inlined.
type rowOrigins struct {
	n  int
	of [writeRows]rowOrigin
}

func (p *rowOrigins) took(m *task.Meta) {
	at := &p.of[uint(p.n)%writeRows]
	at.time, at.offset, at.origin = m.Time, m.Offset, m.Origin
	p.n++
}

type rowOrigin struct {
	time, offset int64
	origin       uint32
}

// writeRows is the most rows in one Write: few enough to stay in the
// processor's cache until the Writer has had them.
const writeRows = 256

func (w *sinkWriter[T]) makeRoom() {
	if w.flush(); w.rows == nil {
		w.rows = make([]T, writeRows)
	}
}

func (w *sinkWriter[T]) flush() {
	defer w.runner.Detach()()
	for done := 0; done < w.n; {
		n, err := w.write(w.rows[done:w.n])
		done += n
		w.runner.Counts.Written += int64(n)
		switch {
		case errors.Is(err, ErrBadRow) && done < w.n && !w.out.DeadLetters:
			row, at := w.rows[done], w.of[done]
			w.reject(err, &task.Meta{Time: at.time, Offset: at.offset, Origin: at.origin},
				func() (string, string) { return "", task.Encode(row) })
			done++
		case err != nil:
			task.Abort(w.failed(err))
		case n == 0:
			task.Abort(w.failed(errors.New("its Writer took no rows and gave no error")))
		}
	}
	w.n = 0
}

func (w *sinkWriter[T]) write(rows []T) (n int, err error) {
	ctx := w.runner.Context
	w.runner.park(task.Wait{Output: w.out.Topic}, func() {
		if w.to == nil {
			var to Writer[T]
			if to, err = w.sink.Open(ctx, w.runner.shared.id, w.runner.Index); err != nil {
				return
			}
			w.to = to
		}
		n, err = w.to.Write(ctx, rows)
	})
	return n, err
}

func (w *sinkWriter[T]) reject(cause error, m *task.Meta, encode func() (key, value string)) {
	task.Report(w.runner.Task.Task, fmt.Sprintf("the output %q (%s)", w.out.Topic, w.out.Site), cause, m, encode)
}

func (w *sinkWriter[T]) prepare(checkpoint int64, receipts map[string]string) (err error) {
	if w.to != nil {
		w.runner.Waiting(task.Wait{Output: w.out.Topic})
		defer w.runner.Waiting(task.Wait{})
		receipts[w.out.Topic], err = w.to.Prepare(w.runner.Context, checkpoint)
	}
	return w.failed(err)
}

func (w *sinkWriter[T]) close() error {
	if w.to == nil {
		return nil
	}
	return w.failed(w.to.Close())
}

func (w *sinkWriter[T]) failed(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("output %q: %w", w.out.Topic, err)
}

// write hands the gathered rows to the sinks.
func (r *runner) write() {
	// A row that fails becomes a dead letter, whose writer may have had its turn.
	for range 2 {
		for _, w := range r.writers {
			w.flush()
		}
	}
}

// prepare readies the task's output for a checkpoint, and returns the receipts.
func (r *runner) prepare(checkpoint int64) (map[string]string, error) {
	receipts := map[string]string{}
	for _, w := range r.writers {
		if err := w.prepare(checkpoint, receipts); err != nil {
			return nil, err
		}
	}
	return receipts, nil
}
