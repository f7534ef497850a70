package kafka

import (
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/typeinfo"
	"github.com/millrace-streams/millrace/kafka/internal/admin"
	"github.com/millrace-streams/millrace/kafka/internal/txn"
)

// An output is one stage task's way to one of the user's topics. It refuses what the
// broker would, since a record that fails there takes its whole transaction along.
type output struct {
	*graph.Output
	task       *stageTask
	partitions uint32
	maxRecord  int
	pool       txn.RecordPool
	stamper    admin.Stamper
	compacted  bool

	// muted drops the dead letters of all but one copy of a global table.
	muted bool

	// written, if not nil, reports whether the topic already has the record in hand.
	written func() bool
}

func (t *stageTask) newOutput(topic string) *output {
	s := t.r.s
	info := s.Topics[topic]
	return &output{
		Output: s.OutputTo(topic), task: t, partitions: uint32(info.Partitions), maxRecord: info.MaxRecord(), stamper: info.Stamper(),
		muted: t.stage.Global() && s.FirstTask(t.stage) != t.r.TaskID, pool: s.producer.OutputPool(),
		compacted: strings.Contains(info.Settings["cleanup.policy"], "compact"),
	}
}

// Put implements [task.Encoder].
func (o *output) Put(key, value []byte, m *task.Meta) error {
	if o.muted {
		return nil
	}
	r, millis := o.task.r, m.Time
	if o.DeadLetters {
		millis = r.now.UnixMilli() // The record's own may be what is wrong with it.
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
	timestamp, headers := o.stamper.Stamp(millis, r.now, headers)
	size := len(key) + len(value)
	for _, h := range headers {
		size += len(h.Key) + len(h.Value) + 10
	}
	if size > o.maxRecord {
		return fmt.Errorf("%w: it takes %d bytes, and topic %s holds at most %d; write less, or raise the topic's max.message.bytes", task.ErrTooLarge, size, o.Topic, o.maxRecord)
	}
	if o.written != nil && o.written() {
		return nil
	}
	hash := uint32(r.Partition)
	if key != nil {
		hash = typeinfo.Murmur2(key)
	}
	record := o.pool.Record(admin.TopicPartition{Topic: o.Topic, Partition: int32(hash % o.partitions)}, key, value, timestamp)
	record.Headers, r.produced = headers, true
	o.task.Counts.Written++
	o.pool.Send(r.s.ctx, record)
	return nil
}

// Refuse implements [task.Encoder].
func (o *output) Refuse(cause error, m *task.Meta, encode func() (key, value string)) {
	if o.DeadLetters {
		o.task.RefuseDeadLetter(cause)
		return
	}
	task.Report(o.task.Task, fmt.Sprintf("Write to %q (%s)", o.Topic, o.Site), cause, m, encode)
}
