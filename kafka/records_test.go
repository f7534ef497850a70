package kafka_test

import (
	"encoding/binary"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/codec"
)

// awaitDescribed checks a topic's records, in any order, as "key=value name=value ...",
// where a missing key or header value is null.
func (r *rig) awaitDescribed(from topic, want ...string) {
	r.t.Helper()
	text := func(field []byte) string {
		if field == nil {
			return "null"
		}
		return string(field)
	}
	r.Await("the records of "+from.Name, func() bool { return len(r.Read(from.Name)) >= len(want) })
	var got []string
	for _, record := range r.Read(from.Name) {
		line := fmt.Sprintf("%s=%d", text(record.Key), binary.BigEndian.Uint64(record.Value))
		for _, h := range record.Headers {
			line += " " + h.Key + "=" + text(h.Value)
		}
		got = append(got, line)
	}
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		r.t.Fatalf("got %q, want %q", got, want)
	}
}

func TestNullKeysAreNotOneKey(t *testing.T) {
	r := newRig(t)
	orders, limits, out, cfg := r.topic("orders", 1), r.topic("limits", 1), r.topic("out", 1), r.config()
	// The first digit of a value is its user.
	r.Produce(
		&kgo.Record{Topic: limits.Name, Value: long(100), Timestamp: time.UnixMilli(epoch)},
		&kgo.Record{Topic: limits.Name, Value: long(900), Timestamp: time.UnixMilli(epoch)},
		&kgo.Record{Topic: orders.Name, Value: long(15), Timestamp: time.UnixMilli(epoch + 1)},
	)
	app := r.start(joining(orders, limits, out), cfg)
	r.Await("a result or a failure", func() bool { return app.over() || len(r.Read(out.Name)) > 0 })
	if got := r.lines(out); len(got) > 0 {
		t.Fatalf("the order has met %q", got)
	}
	app.fails("no key", "Topic.Key", limits.Name)

	limits.Key = func(v int64) string { return fmt.Sprint(v)[:1] }
	orders.Key = limits.Key
	r.start(joining(orders, limits, out), cfg)
	r.awaitLines(out, "1=115")
}

func TestNullKeysAndHeadersOutlastShufflesAndBuffers(t *testing.T) {
	r := newRig(t)
	in, other, merged, joined, cfg := r.topic("in", 2), r.topic("other", 2), r.topic("merged", 2), r.topic("joined", 1), r.config()
	in.Watermark, other.Watermark = millrace.InOrder(), millrace.InOrder()
	topology := func() *millrace.Topology {
		t := millrace.NewTopology()
		left, right := millrace.Read(t, in), millrace.Read(t, other)
		left.Merge(right).Write(merged)
		pairs, _, _ := millrace.JoinStreams(left.Filter(func(_ string, v int64) bool { return v > 1 }), right, millrace.Within{Before: time.Hour, After: time.Hour}, add)
		pairs.Write(joined)
		return t
	}
	headers := []kgo.RecordHeader{{Key: "null"}, {Key: "empty", Value: []byte{}}}
	for partition := range int32(2) {
		r.Produce(&kgo.Record{Topic: in.Name, Partition: partition, Value: long(1), Timestamp: time.UnixMilli(epoch)})
	}
	record := r.record(in, event{"", 2, 9})
	record.Headers = headers
	r.Produce(record)
	app := r.start(topology(), cfg)
	r.awaitDescribed(merged, "null=1", "null=1", "=2 null=null empty=")
	app.stop()

	cfg.StateDir = t.TempDir()
	r.send(other, event{"", 10, 1})
	r.start(topology(), cfg)
	r.awaitDescribed(joined, "=12 null=null empty=")
}

func TestATombstoneWhoseKeyIsNotTheComputedOne(t *testing.T) {
	r := newRig(t)
	in, out, cfg := r.topic("in", 1), r.topic("out", 1), r.config()
	users := []string{"ann", "bob"}
	in.Key = func(v int64) string { return users[v] }
	r.send(in, event{`{"user":"ann"}`, 0, 0}, event{`{"user":"bob"}`, 1, 0})
	app := r.start(tabling(in, out), cfg)
	r.awaitTable(out, map[string]int64{"ann": 0, "bob": 1})
	app.stop()

	r.Produce(&kgo.Record{Topic: in.Name, Key: []byte(`{"user":"ann"}`)})
	app = r.start(tabling(in, out), cfg)
	r.Await("a delete or a failure", func() bool { return app.over() || len(r.Read(out.Name)) > 2 })
	if !app.over() {
		t.Fatalf("the table is %v", r.table(out))
	}
	app.fails("offset 2", "tombstone", "KeyFrom")

	type userKey struct {
		User string `json:"user"`
	}
	in.KeyCodec = millrace.KeyFrom(codec.JSON[userKey](), func(k userKey) string { return k.User })
	r.start(tabling(in, out), cfg)
	r.awaitTable(out, map[string]int64{"bob": 1})
}

func TestATombstoneWithTheComputedKeyDeletes(t *testing.T) {
	r := newRig(t)
	in, out := r.topic("in", 1), r.topic("out", 1)
	in.Key = func(v int64) string { return fmt.Sprint("k", v) }
	r.Produce(r.record(in, event{"k0", 0, 0}), r.record(in, event{"k1", 1, 0}), &kgo.Record{Topic: in.Name, Key: []byte("k0")})
	r.start(tabling(in, out), r.config())
	r.awaitTable(out, map[string]int64{"k1": 1})
}

func TestRecordsWithNoEventTimeCloseNoWindow(t *testing.T) {
	t.Parallel()
	for name, untimed := range map[string]func(in *topic) (_ *kgo.Record, second int64){
		"a tombstone": func(in *topic) (*kgo.Record, int64) {
			in.Time = func(v int64) time.Time { return time.UnixMilli(epoch + v) }
			return &kgo.Record{Topic: in.Name, Key: []byte("a"), Timestamp: time.Now()}, 1
		},
		"no timestamp": func(in *topic) (*kgo.Record, int64) {
			return &kgo.Record{Topic: in.Name, Key: []byte("a"), Value: long(0), Timestamp: time.UnixMilli(-1)}, 2
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			in, out, cfg := r.topic("in", 1), r.topic("out", 1), r.config()
			in.Watermark, cfg.Bounded = millrace.InOrder(), true
			record, second := untimed(&in)
			r.send(in, event{"a", 0, 0}, event{"a", 10, 10})
			r.Produce(record)
			r.send(in, event{"a", 20, 20}, event{"a", 30, 30})
			topology := millrace.NewTopology()
			counts, _ := millrace.CountWindows(millrace.Read(topology, in), millrace.Tumbling{Size: 10 * time.Millisecond}, millrace.WindowStore[string, int64]{Name: "counts"})
			named(counts).Write(out)
			r.Must(r.start(topology, cfg).wait())
			if got, want := r.lines(out), []string{"a@0=1", fmt.Sprint("a@10=", second), "a@20=1", "a@30=1"}; !slices.Equal(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

func TestATombstonesStampHoldsUpNoRowOfAJoin(t *testing.T) {
	r := newRig(t)
	left, right, out := r.topic("left", 1), r.topic("right", 1), r.topic("out", 1)
	right.Time = func(v int64) time.Time { return time.UnixMilli(epoch + v) }
	r.Produce(r.record(right, event{"a", 1, 0}), &kgo.Record{Topic: right.Name, Key: []byte("a"), Timestamp: time.Now()}, r.record(right, event{"b", 2, 0}))
	r.send(left, event{"a", 0, 5}, event{"b", 0, 5})
	r.start(leftJoining(left, right, out), r.config())
	r.awaitLines(out, "a=-1", "b=2")
}
