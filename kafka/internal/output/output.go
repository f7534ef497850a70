// Package output writes a task's results to the user's topics.
package output

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
	"github.com/millrace-streams/millrace/kafka/internal/admin"
	"github.com/millrace-streams/millrace/kafka/internal/app"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
	"github.com/millrace-streams/millrace/kafka/internal/txn"
)

// A Writer is one stage task's way to one of the user's topics. It refuses what the
// broker would, since a record that fails there takes its whole transaction along.
type Writer struct {
	*graph.Output
	from       *Sender
	partitions uint32
	maxRecord  int
	pool       txn.RecordPool
	stamper    admin.Stamper
	compacted  bool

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
	info := s.Plan.Topics[out.Topic]
	return &Writer{
		Output: out, from: s, partitions: uint32(info.Partitions), maxRecord: info.MaxRecord(), stamper: info.Stamper(),
		muted: s.Stage.Global() && s.Plan.FirstTask(s.Stage) != s.Owner.TaskID, pool: s.Producer.OutputPool(s.Producer.Acknowledge), compacted: info.Compacted(),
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
	if key == nil && o.compacted {
		return fmt.Errorf("it has no key, and topic %s is compacted; give it one with Topic.Key or Rekey, or change the topic's cleanup.policy", o.Topic)
	}
	var headers []kgo.RecordHeader
	for _, h := range m.Headers.List() {
		if h.Name != admin.TimeHeader {
			headers = append(headers, kgo.RecordHeader{Key: h.Name, Value: h.Bytes()})
		}
	}
	timestamp, headers := o.stamper.Stamp(millis, r.Now, headers)
	size := len(key) + len(value)
	for _, h := range headers {
		size += len(h.Key) + len(h.Value) + 10
	}
	if size > o.maxRecord {
		return fmt.Errorf("%w: it takes %d bytes, and topic %s holds at most %d; write less, or raise the topic's max.message.bytes", task.ErrTooLarge, size, o.Topic, o.maxRecord)
	}
	if o.Written != nil && o.Written() {
		return nil
	}
	hash := uint32(r.Partition)
	if key != nil {
		hash = types.Murmur2(key)
	}
	record := o.pool.Record(admin.TopicPartition{Topic: o.Topic, Partition: int32(hash % o.partitions)}, key, value, timestamp)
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
