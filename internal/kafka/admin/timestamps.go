package admin

import (
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// TimeHeader holds the time of a record whose topic would not take and keep that as its timestamp.
const TimeHeader = "millrace.time"

// LastMillis is as far from 1970 as the client can write a timestamp.
const LastMillis = math.MaxInt64 / int64(time.Millisecond)

// A Stamper knows how far behind and ahead of the clock a topic's timestamps may be.
type Stamper struct{ behind, Ahead int64 }

// Stamper keeps half of each of the topic's limits in hand: for clocks that differ,
// for the record's way to the broker, and for its readers to get to it.
func (t Topic) Stamper() Stamper {
	if t.Settings["message.timestamp.type"] == "LogAppendTime" {
		return Stamper{math.MinInt64, math.MinInt64}
	}
	const either = "message.timestamp.difference.max.ms" // before Kafka 4
	behind := min(t.number("message.timestamp.before.max.ms", math.MaxInt64), t.number(either, math.MaxInt64))
	ahead := t.number(either, time.Hour.Milliseconds())
	ahead = min(t.number("message.timestamp.after.max.ms", ahead), t.number(either, math.MaxInt64))
	if kept := t.number("retention.ms", -1); kept >= 0 && strings.Contains(t.Settings["cleanup.policy"], "delete") {
		behind = min(behind, kept)
	}
	return Stamper{behind / 2, ahead / 2}
}

// takes reports whether a time can be the timestamp of a record that is written now.
func (s Stamper) takes(millis, now int64) bool {
	return millis >= 0 && millis <= LastMillis && now-millis <= s.behind && millis-now <= s.Ahead
}

// Stamp returns the timestamp for a record of some time, and its headers with the
// time among them if that is not it.
func (s Stamper) Stamp(millis int64, now time.Time, headers []kgo.RecordHeader) (time.Time, []kgo.RecordHeader) {
	if s.takes(millis, now.UnixMilli()) {
		return time.UnixMilli(millis), headers
	}
	return now, append(headers, kgo.RecordHeader{Key: TimeHeader, Value: strconv.AppendInt(nil, millis, 10)})
}
