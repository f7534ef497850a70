package kafkaio_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/codec/debezium"
	"github.com/millrace-streams/millrace/connector"
	"github.com/millrace-streams/millrace/connector/kafkaio"
	"github.com/millrace-streams/millrace/millracetest"
)

func TestSourceSuite(t *testing.T) {
	r := newRig(t)
	name := r.Topic("in", 2)
	r.put(name, 0, "a b")
	commit, abort := r.begin("kept", name, "c d"), r.begin("dropped", name, "x y")
	r.put(name, 0, "e")
	abort(kgo.TryAbort)
	commit(kgo.TryCommit)
	r.begin("dropped", name, "f")(kgo.TryCommit)
	r.begin("dropped", name, "z")(kgo.TryAbort)
	want := map[string][]record{"0": typed("a b c d e f"), "1": nil}
	suite := millracetest.SourceSuite[record]{
		New: func() connector.Source[record] { return r.source(name, kafkaio.SourceOptions{End: millrace.FromEnd}) }, Want: want,
	}
	suite.Run(t)
	suite.New, suite.Live = func() connector.Source[record] {
		return r.source(name, kafkaio.SourceOptions{DiscoverEvery: 20 * time.Millisecond})
	}, true
	suite.AddPartition = func() (string, []record) {
		must(r.Admin.CreatePartitions(r.ctx, 1, name))
		r.Await("the partition", func() bool {
			ends, err := r.Admin.ListEndOffsets(r.ctx, name)
			return err == nil && ends.Error() == nil && len(ends[name]) == 3
		})
		r.Forget(name)
		r.put(name, 2, "g h")
		return "2", typed("g h")
	}
	suite.Run(t)
}

func TestRecordsKeepTheirKeysTimesAndHeaders(t *testing.T) {
	r := newRig(t)
	name := r.Topic("in", 1)
	r.Produce(
		&kgo.Record{Topic: name, Value: []byte("keyless"), Timestamp: noon},
		&kgo.Record{Topic: name, Key: []byte{}, Value: []byte{}, Timestamp: time.UnixMilli(-1)},
		&kgo.Record{Topic: name, Key: []byte("gone"), Timestamp: noon, Headers: []kgo.RecordHeader{
			{Key: "null"}, {Key: "millrace.time", Value: []byte("-5000")}, {Key: "empty", Value: []byte{}},
		}})
	equal(t, must(rowsOf(r.ctx, r.open(r.source(name), "0", ""))), []connector.Row[record]{
		{Value: record{NoKey: true, Value: millrace.Some("keyless"), Time: noon}},
		{Value: record{Value: millrace.Some("")}, Offset: 1},
		{Value: record{Key: "gone", Time: time.UnixMilli(-5000).UTC(), Headers: millrace.Headers{}.WithNull("null").With("empty", "")}, Offset: 2},
	})
}

func TestEveryCompressionIsRead(t *testing.T) {
	r := newRig(t)
	name, words := r.Topic("in", 1), numbered("word", 50)
	for _, c := range []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		r.Must(r.Client(kgo.ProducerBatchCompression(c)).ProduceSync(r.ctx, raw(name, 0, words)...).FirstErr())
	}
	equal(t, r.drain(r.open(r.source(name), "0", ""))+" ", strings.Repeat(words+" ", 5))
}

func TestARecordThatCannotBeDecodedIsABadRow(t *testing.T) {
	r := newRig(t)
	type user struct{ User string }
	in := millrace.Topic[string, user]{Name: r.Topic("in", 1), KeyCodec: millrace.KeyFrom(codec.JSON[user](), func(u user) string { return u.User[:3] })}
	for _, pair := range [][2]string{{`{"User":"anna"}`, "\xff{"}, {"anna", `{"User":"a"}`}, {`{"User":"x"}`, `{"User":"b"}`}, {`{"User":"bobby"}`, `{"User":"c"}`}} {
		r.Produce(&kgo.Record{Topic: in.Name, Key: []byte(pair[0]), Value: []byte(pair[1])})
	}
	read := func() []connector.Row[millrace.Record[string, user]] {
		reader := must(kafkaio.Source(r.config, in).Open(r.ctx, "0", ""))
		defer func() { r.Must(reader.Close()) }()
		return must(rowsOf(r.ctx, reader))
	}
	rows := read()
	refused(t, rows[0].Err, "its value cannot be decoded")
	refused(t, rows[1].Err, "its key cannot be decoded")
	refused(t, rows[2].Err, "panic")
	equal(t, []any{rows[0].Raw, rows[2].Offset, rows[3].Err, rows[3].Value.Key, len(rows)}, []any{"\xff{", int64(2), nil, "bob", 4})

	// A topic that computes its keys has no use for a row's own.
	in.Key = func(u user) string { return u.User }
	rows = read()
	equal(t, []any{rows[1].Err, rows[1].Value.NoKey, rows[2].Err, rows[2].Value.Value.Value}, []any{nil, true, nil, user{"b"}})

	// A value that stands for a delete is a tombstone.
	r.Produce(&kgo.Record{Topic: in.Name, Key: []byte(`{"User":"bobby"}`), Value: []byte(`{"op":"d","source":{}}`)})
	in.ValueCodec = debezium.Rows[user](debezium.Options{})
	rows = read()
	equal(t, []any{rows[3].Value.Value.Present, rows[4].Err, rows[4].Value.Key, rows[4].Value.Value.Present}, []any{true, nil, "bob", false})
}

func TestAnOpenTransactionIsNotTheEnd(t *testing.T) {
	r := newRig(t)
	name := r.Topic("in", 1)
	r.put(name, 0, "a")
	end := r.begin("slow", name, "x")
	r.put(name, 0, "b")
	live, bounded := r.open(r.source(name), "0", ""), r.open(r.source(name, kafkaio.SourceOptions{End: millrace.FromEnd}), "0", "")
	brief, cancel := context.WithTimeout(r.ctx, 300*time.Millisecond)
	defer cancel()
	rows, err := rowsOf(brief, live)
	equal(t, errors.Is(err, context.DeadlineExceeded), true)
	lag, known := live.(connector.Lagger).Lag()
	equal(t, []any{lag, known}, []any{int64(3 - len(rows)), true})
	end(kgo.TryAbort)
	r.put(name, 0, "c")
	equal(t, r.drain(bounded), "a b .")
	equal(t, strings.HasSuffix(r.drain(live), "b c") || r.next(live) == "c", true)
}

func TestStartsAndEnds(t *testing.T) {
	r := newRig(t)
	name := r.Topic("in", 1)
	for i, record := range raw(name, 0, "a b c d") {
		record.Timestamp = noon.Add(time.Duration(i) * time.Minute)
		r.Produce(record)
	}
	start := func(o kafkaio.SourceOptions) (map[string]string, error) {
		return r.source(name, o).(connector.Starter).StartPositions(r.ctx)
	}
	cases := map[string]kafkaio.SourceOptions{
		"a b c d e": {}, "e": {Start: millrace.FromEnd}, "c d e": {Start: millrace.FromTime(noon.Add(61 * time.Second))},
		"a b c d .": {End: millrace.FromEnd}, "b c .": {Start: millrace.FromOffsets(1), End: millrace.FromOffsets(3)},
		"a .": {End: millrace.FromTime(noon.Add(time.Minute))}, ".": {Start: millrace.FromEnd, End: millrace.FromOffsets(2)},
	}
	positions := map[string]string{}
	for want, o := range cases {
		positions[want] = must(start(o))["0"]
	}
	r.put(name, 0, "e")
	for want, o := range cases {
		equal(t, r.drain(r.open(r.source(name, o), "0", positions[want])), want)
	}
	equal(t, r.drain(r.open(r.source(name, kafkaio.SourceOptions{End: millrace.FromOffsets(2)}), "0", positions["a ."])), "a b .")
	_, err := start(kafkaio.SourceOptions{End: millrace.FromOffsets(9)})
	refused(t, err, "End of topic", "no offset 9")
}

func TestTopicsAndPartitionsAreFound(t *testing.T) {
	r := newRig(t)
	own, other := r.Topic("in", 1), r.Topic("other", 1)
	r.Topic("input", 1)
	s := r.source(own, kafkaio.SourceOptions{Pattern: r.Name(`in|`) + r.Name(`in-\d`), Topics: []string{other}})
	equal(t, must(s.Partitions(r.ctx)), []string{"0", other + "/0"})
	added := r.Topic("in-1", 1)
	must(r.Admin.CreatePartitions(r.ctx, 1, own))
	r.Await("the new partitions", func() bool { return len(must(s.Partitions(r.ctx))) == 4 })
	equal(t, must(s.Partitions(r.ctx)), []string{"0", "1", added + "/0", other + "/0"})
	r.put(added, 0, "a")
	equal(t, r.drain(r.open(s, added+"/0", "")), "a")
	equal(t, s.(connector.Locator).Locate(added+"/0", 7), "topic "+added+", partition 0, offset 7")
}

func TestAMissingTopicIsRefused(t *testing.T) {
	r := newRig(t)
	done := make(chan error)
	go func() { _, err := r.source(r.Name("none")).Partitions(r.ctx); done <- err }()
	_, err := r.sink(r.Name("none")).Open(r.ctx, "job", 0)
	refused(t, err, "does not exist", "create it")
	refused(t, <-done, "does not exist", "create it")
}

func TestTheGroupIsGivenTheOffsets(t *testing.T) {
	r := newRig(t)
	name, group := r.Topic("in", 1), r.Name("group")
	r.put(name, 0, "a b c")
	s := r.source(name, kafkaio.SourceOptions{Group: group})
	reader := r.open(s, "0", "")
	r.drain(reader)
	// A broker makes its topic of offsets at first use, which may take more than one call.
	r.Await("the commit", func() bool {
		return s.(connector.Acknowledger).Acknowledge(r.ctx, map[string]string{"0": reader.Position()}) == nil
	})
	equal(t, must(r.Admin.FetchOffsets(r.ctx, group))[name][0].At, 3)
}

// lost checks that a position is refused, and what SkipGaps reads from it.
func (r *rig) lost(name, position, cause, rest string) {
	r.t.Helper()
	reader, err := r.source(name).Open(r.ctx, "0", position)
	if err == nil {
		defer func() { r.Must(reader.Close()) }()
		_, err = rowsOf(r.ctx, reader)
	}
	refused(r.t, err, cause, "set SkipGaps")
	equal(r.t, r.drain(r.open(r.source(name, kafkaio.SourceOptions{SkipGaps: true}), "0", position)), rest)
}

// failure reads until there is one.
func (r *rig) failure(reader connector.Reader[record]) (err error) {
	for err == nil {
		_, err = rowsOf(r.ctx, reader)
	}
	return err
}

func TestRecordsLostToRetentionAreRefused(t *testing.T) {
	r := newRig(t)
	line, name := r.network(), r.Topic("in", 1)
	r.put(name, 0, "a")
	reader := r.open(r.source(name), "0", "")
	r.drain(reader)
	line.cut()
	r.put(name, 0, "b c d")
	r.deleteBefore(name, 3)
	line.mend()
	refused(t, r.failure(reader), "offsets 1 to 2 were deleted")
	r.lost(name, reader.Position(), "offsets 1 to 2 were deleted", "d")
}

func (r *rig) deleteBefore(name string, offset int64) {
	r.t.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset(name, 0, offset, -1)
	r.Must(must(r.Admin.DeleteRecords(r.ctx, offsets)).Error())
}

func TestARecreatedTopicIsRefused(t *testing.T) {
	r := newRig(t)
	name := r.Topic("in", 1)
	r.put(name, 0, "a")
	strict, lenient := r.open(r.source(name), "0", ""), r.open(r.source(name, kafkaio.SourceOptions{SkipGaps: true, DiscoverEvery: 50 * time.Millisecond}), "0", "")
	r.drain(strict)
	r.drain(lenient)
	must(r.Admin.DeleteTopic(r.ctx, name))
	r.Await("the topic to go", func() bool { return !must(r.Admin.ListTopics(r.ctx)).Has(name) })
	r.Forget(name)
	r.put(r.Topic("in", 1), 0, "b c")
	equal(t, errors.Is(r.failure(strict), connector.ErrInputChanged), true)
	equal(t, r.next(lenient), "b c")
	r.lost(name, strict.Position(), "is not the one that was read", "b c")
}

func TestALogThatWasCutBackAndHasGrownIsRefused(t *testing.T) {
	r := newFakeRig(t)
	name := r.Topic("in", 1)
	r.put(name, 0, "a b")
	reader := r.open(r.source(name), "0", "")
	r.drain(reader)
	r.Must(r.Fake.MoveTopicPartition(name, 0, 1-r.Fake.LeaderFor(name, 0)))
	r.put(name, 0, "c d")
	equal(t, r.next(reader), "c d")

	// This is the position of a job that had a third record from the first leader.
	fields := strings.Fields(reader.Position())
	fields[1], fields[2] = "3", "0"
	r.lost(name, strings.Join(fields, " "), "cut back to offset 2 after it had been read up to 3", "c d")
	fields[1], fields[2] = "9", "-1"
	r.lost(name, strings.Join(fields, " "), "cut back to offset 4", "")
}

func TestCompactionLeavesPositionsExact(t *testing.T) {
	r := newFakeRig(t)
	name := r.Topic("in", 1, "cleanup.policy=compact", "delete.retention.ms=3600000")
	r.put(name, 0, "a")
	reader := r.open(r.source(name), "0", "")
	r.drain(reader)
	r.Must(reader.Close())
	for _, words := range []string{"b c d", "c", "e", "e", "f"} {
		r.put(name, 0, words)
	}
	r.Fake.Compact()
	millracetest.SourceSuite[record]{New: func() connector.Source[record] { return r.source(name) }, Want: map[string][]record{"0": typed("a b d c e f")}, Live: true}.Run(t)

	equal(t, r.drain(r.open(r.source(name), "0", reader.Position())), "b d c e f")
	fields := strings.Fields(reader.Position())
	fields[3] = fmt.Sprint(time.Now().Add(-2 * time.Hour).Unix())
	r.lost(name, strings.Join(fields, " "), "compaction may have removed some after offset 1", "b d c e f")
}

func TestOffsetsThatCompactionHasEmptiedAtTheEndAreRead(t *testing.T) {
	r := newFakeRig(t)
	name := r.Topic("in", 1, "cleanup.policy=compact")
	r.put(name, 0, "a b")
	r.Fake.ControlKey(int16(kmsg.Fetch), func(request kmsg.Request) (kmsg.Response, error, bool) {
		r.Fake.KeepControl()
		resp, p := request.ResponseKind().(*kmsg.FetchResponse), kmsg.NewFetchResponseTopicPartition()
		p.HighWatermark, p.LastStableOffset = 2, 2
		resp.Topics = []kmsg.FetchResponseTopic{{TopicID: request.(*kmsg.FetchRequest).Topics[0].TopicID, Partitions: []kmsg.FetchResponseTopicPartition{p}}}
		return resp, nil, true
	})
	equal(t, r.drain(r.open(r.source(name, kafkaio.SourceOptions{End: millrace.FromEnd}), "0", "")), ".")
}

type countingConn struct {
	net.Conn
	read *atomic.Int64
}

func (c countingConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.read.Add(int64(n))
	return n, err
}

func TestAPausedPartitionHoldsLittleAndStarvesNoOther(t *testing.T) {
	r := newRig(t)
	var received atomic.Int64
	r.config.ClientOptions = []kgo.Opt{kgo.Dialer(func(ctx context.Context, kind, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, kind, address)
		return countingConn{conn, &received}, err
	})}
	name, value := r.Topic("in", 2), make([]byte, 500_000)
	if _, _ = rand.Read(value); r.Fake != nil {
		r.Must(r.Fake.MoveTopicPartition(name, 1, r.Fake.LeaderFor(name, 0)))
	}
	for i := range int32(24) {
		r.Produce(&kgo.Record{Topic: name, Partition: i % 2, Value: value})
	}
	s := kafkaio.Source(r.config, millrace.Topic[string, []byte]{Name: name})
	paused, busy := must(s.Open(r.ctx, "0", "")), must(s.Open(r.ctx, "1", ""))
	defer func() { r.Must(busy.Close()) }()
	equal(t, len(must(rowsOf(r.ctx, busy))), 12)
	if got := received.Load(); got > 6_000_000+3<<20 {
		t.Errorf("%d bytes have been fetched, of which 6 million have been read", got)
	}

	// A runtime that has many partitions closes and opens them by turns.
	for range 12 {
		rows := make([]connector.Row[millrace.Record[string, []byte]], 1)
		equal(t, must(paused.Read(r.ctx, rows)) == 1 && bytes.Equal(rows[0].Value.Value.Value, value), true)
		r.Must(paused.Close())
		paused = must(s.Open(r.ctx, "0", paused.Position()))
	}
	equal(t, len(must(rowsOf(r.ctx, paused))), 0)
	r.Must(paused.Close())
}

func TestTheSourceWaitsOutAnOutage(t *testing.T) {
	r := newRig(t)
	line, name := r.network(), r.Topic("in", 1)
	reader := r.open(r.source(name), "0", "")
	equal(t, r.drain(reader), "")
	line.cut()
	r.put(name, 0, "a b")
	r.awaitOutage()
	_, known := reader.(connector.Lagger).Lag()
	equal(t, known, false)
	line.mend()
	equal(t, r.next(reader), "a b")
	r.Await("the outage to end", func() bool { return len(r.outages.Current()) == 0 })
}

func TestMistakesAreReportedTogether(t *testing.T) {
	t.Parallel()
	// Nothing is dialled: the mistakes come first.
	cluster := kafkaio.Config{
		Brokers: []string{"broker.invalid:9092"}, SASL: plain.Auth{User: "ann", Pass: "hunter2"}.AsMechanism(),
		ClientOptions: []kgo.Opt{kgo.ConsumerGroup("g"), kgo.Dialer(func(context.Context, string, string) (net.Conn, error) { return nil, net.ErrClosed })},
	}
	_, err := kafkaio.Source(cluster, topic{Name: "in"}, kafkaio.SourceOptions{
		Topics: []string{"a b"}, Pattern: "(", Start: millrace.FromOffsets(1), End: millrace.FromTime(time.Now().Add(time.Hour)),
	}).Partitions(t.Context())
	refused(t, err, "in the clear", "kgo.ConsumerGroup", "the source's Group", `"a b"`, "no regular expression", "Start has offsets", "End is in the future")

	cluster.Brokers = []string{"ann:hunter2@localhost:9092"}
	err = kafkaio.Sink(cluster, topic{Name: "out", Route: func(record) string { return "" }}, kafkaio.SinkOptions{Topic: "other", TransactionTimeout: 30}).Discard(t.Context(), "job")
	refused(t, err, "has a Route", "at least a second", "the login as SASL")
	equal(t, strings.Contains(err.Error(), "hunter2"), false)
}
