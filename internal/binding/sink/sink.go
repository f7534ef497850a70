// Package sink writes the output of a job to sinks. Each task gathers rows into
// batches for a Writer of its own, which stages them until a checkpoint.
package sink

import (
	"context"
	"errors"

	"github.com/millrace-streams/millrace/connector"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
	"github.com/millrace-streams/millrace/internal/udf"
)

// A Sink is a [connector.Sink] bound to a topic, without its types.
type Sink struct {
	udf.Sink
	// FillRecords, for a sink whose rows are records, sets the rows from one on.
	FillRecords func(first types.Ptr, b *task.Batch, rows types.Selection)
}

// KeepsBack reports whether the sink may keep prepared rows back until it is flushed.
func (s *Sink) KeepsBack() bool {
	_, ok := s.Committer.(connector.Recoverer)
	return ok
}

// Recover makes visible all the rows of receipts whose Writers are gone.
func (s *Sink) Recover(ctx context.Context, receipts []string) error {
	if r, ok := s.Committer.(connector.Recoverer); ok {
		return r.Recover(ctx, receipts)
	}
	return s.Commit(ctx, receipts)
}

// A Worker is what runs a task. It lets another work while this one waits for a Writer.
type Worker interface {
	Park(why task.Wait)
	Unpark()
}

// A Task has the writers of one task. Its methods belong to that task's goroutine.
// Its exported fields are needed by the first row.
type Task struct {
	Task   *task.Task
	Worker Worker // may be nil

	// RunID is the id under which output is staged, and Index the task's number under it.
	RunID string
	Index int

	writers []*writer
}

func (t *Task) park(why task.Wait, wait func()) {
	if t.Worker != nil {
		t.Worker.Park(why)
		defer t.Worker.Unpark()
	} else {
		t.Task.Waiting(why)
		defer t.Task.Waiting(task.Wait{})
	}
	wait()
}

// Add adds a writer for an output, and returns what takes its records.
func (t *Task) Add(s *Sink, out *graph.Output) task.Consumer {
	w := &writer{owner: t, out: out, sink: s}
	t.writers = append(t.writers, w)
	return w.take
}

// Flush hands the gathered rows to the sinks.
func (t *Task) Flush() {
	// A row that fails becomes a dead letter, whose writer may have had its turn.
	for range 2 {
		for _, w := range t.writers {
			w.flush()
		}
	}
}

// Prepare readies the task's output for a checkpoint, and returns the receipts by topic.
// With flush, the Writers keep no rows back.
func (t *Task) Prepare(checkpoint int64, flush bool) (map[string]string, error) {
	receipts := map[string]string{}
	for _, w := range t.writers {
		if err := w.prepare(checkpoint, flush, receipts); err != nil {
			return nil, err
		}
	}
	return receipts, nil
}

// Close closes the Writers that have been opened.
func (t *Task) Close() (err error) {
	for _, w := range t.writers {
		err = errors.Join(err, job.Try(w.close))
	}
	return err
}
