package kafka

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace/internal/task"
)

// timeHeader holds the time of a record whose topic would not take and keep that as its timestamp.
const timeHeader = "millrace.time"

// lastMillis is as far from 1970 as the client can write a timestamp.
const lastMillis = math.MaxInt64 / int64(time.Millisecond)

// A stamper knows how far behind and ahead of the clock a topic's timestamps may be.
type stamper struct{ behind, ahead int64 }

// stamper keeps half of each of the topic's limits in hand: for clocks that differ,
// for the record's way to the broker, and for its readers to get to it.
func (t topicInfo) stamper() stamper {
	if t.settings["message.timestamp.type"] == "LogAppendTime" {
		return stamper{math.MinInt64, math.MinInt64}
	}
	const either = "message.timestamp.difference.max.ms" // before Kafka 4
	behind := min(t.number("message.timestamp.before.max.ms", math.MaxInt64), t.number(either, math.MaxInt64))
	ahead := t.number(either, time.Hour.Milliseconds())
	ahead = min(t.number("message.timestamp.after.max.ms", ahead), t.number(either, math.MaxInt64))
	if kept := t.number("retention.ms", -1); kept >= 0 && strings.Contains(t.settings["cleanup.policy"], "delete") {
		behind = min(behind, kept)
	}
	return stamper{behind / 2, ahead / 2}
}

// takes reports whether a time can be the timestamp of a record that is written now.
func (s stamper) takes(millis, now int64) bool {
	return millis >= 0 && millis <= lastMillis && now-millis <= s.behind && millis-now <= s.ahead
}

// stamp returns the timestamp for a record of some time, and its headers with the
// time among them if that is not it.
func (s stamper) stamp(millis int64, now time.Time, headers []kgo.RecordHeader) (time.Time, []kgo.RecordHeader) {
	if s.takes(millis, now.UnixMilli()) {
		return time.UnixMilli(millis), headers
	}
	return now, append(headers, kgo.RecordHeader{Key: timeHeader, Value: strconv.AppendInt(nil, millis, 10)})
}

// restoreTime gives an input record the time in its header, if it has one, in place of the header.
func restoreTime(e *task.Encoded) {
	headers := e.Headers.List()
	for i, h := range headers {
		if h.Name != timeHeader {
			continue
		}
		if millis, err := strconv.ParseInt(h.Value, 10, 64); err == nil {
			e.Time, e.Headers = millis, task.HeadersOf(slices.Delete(headers, i, i+1))
		}
		return
	}
}
