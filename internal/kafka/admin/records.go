package admin

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// A Destination is one of the user's topics, as its writers know it. It refuses what
// the broker would, since a record that fails there takes its whole transaction along.
type Destination struct {
	Name       string
	partitions uint32
	maxRecord  int
	stamper    Stamper
	compacted  bool
}

// Destination needs the topic's settings.
func (t Topic) Destination(name string) Destination {
	return Destination{name, uint32(t.Partitions), t.MaxRecord(), t.Stamper(), t.Compacted()}
}

// Admit returns the timestamp and the headers of a record that is written now, or why
// the topic would not take it.
func (d *Destination) Admit(key, value []byte, millis int64, own task.Headers, now time.Time) (time.Time, []kgo.RecordHeader, error) {
	if key == nil && d.compacted {
		return now, nil, fmt.Errorf("it has no key, and topic %s is compacted; give it one with Topic.Key or Rekey, or change the topic's cleanup.policy", d.Name)
	}
	var headers []kgo.RecordHeader
	for _, h := range own.List() {
		if h.Name != TimeHeader {
			headers = append(headers, kgo.RecordHeader{Key: h.Name, Value: h.Bytes()})
		}
	}
	timestamp, headers := d.stamper.Stamp(millis, now, headers)
	size := len(key) + len(value)
	for _, h := range headers {
		size += len(h.Key) + len(h.Value) + 10
	}
	if size > d.maxRecord {
		return now, nil, fmt.Errorf("%w: it takes %d bytes, and topic %s holds at most %d; write less, or raise the topic's max.message.bytes", task.ErrTooLarge, size, d.Name, d.maxRecord)
	}
	return timestamp, headers, nil
}

// Place returns a key's partition, as Kafka's own producer would. Records with no key
// stay in order, in a partition that their task's number picks.
func (d *Destination) Place(key []byte, taskNumber int) TopicPartition {
	hash := uint32(taskNumber)
	if key != nil {
		hash = types.Murmur2(key)
	}
	return TopicPartition{d.Name, int32(hash % d.partitions)}
}

// IsKafkas reports whether a topic is one of Kafka's internal ones.
func IsKafkas(topic string) bool {
	return slices.Contains([]string{"__consumer_offsets", "__transaction_state", "__share_group_state", "__cluster_metadata"}, topic)
}

// RestoreTime gives an input record the time in its header, if it has one, in place of the header.
func RestoreTime(e *task.Encoded) {
	headers := e.Headers.List()
	for i, h := range headers {
		if h.Name != TimeHeader {
			continue
		}
		if millis, err := strconv.ParseInt(h.Value, 10, 64); err == nil {
			e.Time, e.Headers = millis, task.HeadersOf(slices.Delete(headers, i, i+1))
		}
		return
	}
}
