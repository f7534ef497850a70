// Package output writes a task's results to the user's topics.
package output

import (
	"context"
	"fmt"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/kafka/admin"
	"github.com/millrace-streams/millrace/internal/retrying"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/kafka/internal/app"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
	"github.com/millrace-streams/millrace/kafka/internal/txn"
)

// A Writer is one stage task's way to one of the user's topics.
type Writer struct {
	*graph.Output
	from *Sender
	pool txn.RecordPool

	to     admin.Destination            // of the next record
	chosen map[string]admin.Destination // those that Route has given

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

// Muted reports whether its records are dropped, as the dead letters of all but one copy
// of a global table are.
func (s *Sender) Muted() bool { return s.Stage.Global() && s.Plan.FirstTask(s.Stage) != s.Owner.TaskID }

// NewWriter returns the sender's way to a topic.
func (s *Sender) NewWriter(out *graph.Output) *Writer {
	return &Writer{
		Output: out, from: s, to: s.Plan.Topics[out.Topic].Destination(out.Topic), chosen: map[string]admin.Destination{},
		muted: s.Muted(), pool: s.Producer.OutputPool(s.Producer.Acknowledge),
	}
}

// Select implements [task.RoutingEncoder]. A topic that does not exist is no fault of
// the record, so it ends the run as a missing output does at a start.
func (o *Writer) Select(topic string) error {
	var known bool
	if o.to, known = o.chosen[topic]; known {
		return nil
	}
	if o.from.Plan.IsInternal(topic) {
		return fmt.Errorf("the topic that Route has chosen, %s, is named as an internal one of the application or of Kafka; choose another", topic)
	}
	defer retrying.Begin()()
	info, err := o.from.Producer.Describe(topic)
	if err != nil {
		task.Abort(fmt.Errorf("the Route of output %q (%s): %w", o.Topic, o.Site, err))
	}
	o.to = info.Destination(topic)
	o.chosen[topic] = o.to
	return nil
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
	record := o.pool.Record(o.to.Place(key, r.Partition), key, value, timestamp)
	record.Headers, r.Produced = headers, true
	o.from.Task.Counts.Written++
	o.pool.Send(o.from.Context, record)
	return nil
}

// Refuse implements [task.Encoder].
func (o *Writer) Refuse(cause error, m *task.Meta, encode func() (key, value string)) {
	o.Output.Refuse(o.from.Task, cause, m, encode)
}
