package kafka

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/shape"
	"github.com/millrace-streams/millrace/internal/task"
)

// An output is one part's way to one of the user's topics. It refuses what the
// broker would, since a record that fails there takes its whole transaction along.
type output struct {
	*graph.Output
	p          *part
	partitions uint32
	maxRecord  int
	stock      stock

	// before and after are how far a timestamp may be from the clock.
	before, after int64

	// kept is how old a record may be before retention takes it.
	kept int64

	compacted bool

	// muted drops the dead letters of all but one copy of a global table.
	muted bool
}

// lastMillis is as far from 1970 as the client can write a timestamp.
const lastMillis = math.MaxInt64 / int64(time.Millisecond)

func (p *part) newOutput(topic string) *output {
	s := p.r.s
	info := s.topics[topic]
	o := &output{
		Output: s.output(topic), p: p, partitions: uint32(info.partitions), maxRecord: info.maxRecord(),
		before: info.number("message.timestamp.before.max.ms", math.MaxInt64), after: info.number("message.timestamp.after.max.ms", math.MaxInt64),
		muted: p.stage.Global() && s.first(p.stage) != p.r.slot, stock: s.producer.stock(s.producer.eager),
		compacted: strings.Contains(info.settings["cleanup.policy"], "compact"),
	}
	if o.kept = info.number("retention.ms", -1); o.kept < 0 || !strings.Contains(info.settings["cleanup.policy"], "delete") {
		o.kept = math.MaxInt64
	}
	if info.settings["message.timestamp.type"] == "LogAppendTime" {
		o.before, o.after, o.kept = math.MaxInt64, math.MaxInt64, math.MaxInt64
	}
	return o
}

// Put implements [task.Encoder].
func (o *output) Put(key, value []byte, m *task.Meta) error {
	if o.muted {
		return nil
	}
	r, millis := o.p.r, m.Time
	if o.DeadLetters {
		millis = o.p.Now // The record's own may be what is wrong with it.
	}
	if ahead := millis - o.p.Now; ahead > o.after || -ahead > o.before || max(millis, -millis) > lastMillis {
		return fmt.Errorf("its time, %s, is further from the clock than topic %s takes; mend the time, or raise the topic's message.timestamp.after.max.ms or message.timestamp.before.max.ms",
			task.UTC(millis).Format(time.RFC3339), o.Topic)
	}
	if o.p.Now-millis > o.kept {
		o.warnOfAge()
	}
	if key == nil && o.compacted {
		return fmt.Errorf("it has no key, and topic %s is compacted; give it one with Topic.Key or Rekey, or change the topic's cleanup.policy", o.Topic)
	}
	size := len(key) + len(value)
	var headers []kgo.RecordHeader
	for _, h := range m.Headers.List() {
		headers, size = append(headers, kgo.RecordHeader{Key: h.Name, Value: h.Bytes()}), size+len(h.Name)+len(h.Value)+10
	}
	if size > o.maxRecord {
		return fmt.Errorf("it takes %d bytes, and topic %s holds at most %d; write less, or raise the topic's max.message.bytes", size, o.Topic, o.maxRecord)
	}
	hash := uint32(r.partition)
	if key != nil {
		hash = shape.Murmur2(key)
	}
	record := o.stock.record(place{o.Topic, int32(hash % o.partitions)}, key, value, time.UnixMilli(millis))
	record.Headers, r.produced = headers, true
	o.p.Counts.Written++
	o.stock.send(r.s.ctx, record)
	return nil
}

func (o *output) warnOfAge() {
	s := o.p.r.s
	o.kept = math.MaxInt64
	if _, warned := s.aged.LoadOrStore(o.Topic, true); !warned {
		s.cfg.Logger.Warn("output is stamped with an event time older than its topic's retention, so the broker may delete it at once; raise retention.ms, or set message.timestamp.type=LogAppendTime", "topic", o.Topic)
	}
}

// Refuse implements [task.Encoder].
func (o *output) Refuse(cause error, m *task.Meta, encode func() (key, value string)) {
	if o.DeadLetters {
		task.Abort(fmt.Errorf("a dead letter cannot be written: %w", cause))
	}
	task.Report(o.p.Task, fmt.Sprintf("Write to %q (%s)", o.Topic, o.Site), cause, m, encode)
}
