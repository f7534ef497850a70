// Package sink writes the output of an embedded job. Each task gathers rows into
// batches for a Writer of its own, which stages them until a checkpoint.
package sink

import (
	"errors"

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

// A Worker is what runs a task. It lets another work while this one waits for a Writer.
type Worker interface {
	Park(why task.Wait)
	Unpark()
}

// A Task has the writers of one task. Its methods belong to that task's goroutine.
type Task struct {
	// RunID is the id under which output is staged. It is needed by the first row.
	RunID string

	task    *job.Task
	worker  Worker
	writers []*writer
}

// NewTask returns a Task with no writers.
func NewTask(t *job.Task, worker Worker) *Task { return &Task{task: t, worker: worker} }

func (t *Task) park(why task.Wait, wait func()) {
	t.worker.Park(why)
	defer t.worker.Unpark()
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

// Prepare readies the task's output for a checkpoint, and returns the receipts.
func (t *Task) Prepare(checkpoint int64) (map[string]string, error) {
	receipts := map[string]string{}
	for _, w := range t.writers {
		if err := w.prepare(checkpoint, receipts); err != nil {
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
