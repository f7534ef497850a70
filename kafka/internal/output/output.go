// Package output writes a task's results to the user's topics.
package output

import (
	"context"
	"fmt"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/kafka/admin"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/kafka/internal/app"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
	"github.com/millrace-streams/millrace/kafka/internal/txn"
)

// A Writer is one stage task's way to one of the user's topics.
type Writer struct {
	*graph.Output
	from *Sender
	to   admin.Destination
	pool txn.RecordPool

	// muted drops the dead letters of all but one copy of a global table.
	muted bool

	// Written, if not nil, reports whether the topic already has the record in hand.
	Written func() bool
}

// A Sender is one stage of a task, as its outputs know it.
type Sender struct {
	Context  context.Context // the session's
	Plan     *plan.Partitioned
	Producer *txn.Producer
	Owner    *app.Task
	Stage    *graph.Stage
	Task     *task.Task // set once it has been built
}

// NewWriter returns the sender's way to a topic.
func (s *Sender) NewWriter(out *graph.Output) *Writer {
	return &Writer{
		Output: out, from: s, to: s.Plan.Topics[out.Topic].Destination(out.Topic),
		muted: s.Stage.Global() && s.Plan.FirstTask(s.Stage) != s.Owner.TaskID, pool: s.Producer.OutputPool(s.Producer.Acknowledge),
	}
}

// Put implements [task.Encoder].
func (o *Writer) Put(key, value []byte, m *task.Meta) error {
	if o.muted {
		return nil
	}
	r, millis := o.from.Owner, m.Time
	if o.DeadLetters {
		millis = r.Now.UnixMilli() // The record's own may be what is wrong with it.
	}
	timestamp, headers, err := o.to.Admit(key, value, millis, m.Headers, r.Now)
	if err != nil || o.Written != nil && o.Written() {
		return err
	}
	record := o.pool.Record(o.to.Place(key, int(r.Partition)), key, value, timestamp)
	record.Headers, r.Produced = headers, true
	o.from.Task.Counts.Written++
	o.pool.Send(o.from.Context, record)
	return nil
}

// Refuse implements [task.Encoder].
func (o *Writer) Refuse(cause error, m *task.Meta, encode func() (key, value string)) {
	if o.DeadLetters {
		o.from.Task.RefuseDeadLetter(cause)
		return
	}
	task.Report(o.from.Task, fmt.Sprintf("Write to %q (%s)", o.Topic, o.Site), cause, m, encode)
}
