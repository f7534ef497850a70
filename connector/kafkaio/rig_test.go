package kafkaio_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/connector"
	"github.com/millrace-streams/millrace/connector/kafkaio"
	"github.com/millrace-streams/millrace/internal/kafkatest"
	"github.com/millrace-streams/millrace/internal/runenv"
)

type (
	topic  = millrace.Topic[string, string]
	record = millrace.Record[string, string]
)

// A rig is a cluster, and a context such as a run would give.
type rig struct {
	*kafkatest.Cluster
	t       *testing.T
	ctx     context.Context
	config  kafkaio.Config
	outages *runenv.Outages
}

func newRig(t *testing.T) *rig     { t.Parallel(); return rigOn(t, kafkatest.New(t)) }
func newFakeRig(t *testing.T) *rig { t.Parallel(); return rigOn(t, kafkatest.NewFake(t)) }

func rigOn(t *testing.T, c *kafkatest.Cluster) *rig {
	r := &rig{Cluster: c, t: t, config: kafkaio.Config{Brokers: c.Brokers}, outages: new(runenv.Outages)}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	r.ctx = runenv.WithEnv(ctx, &runenv.Env{Logger: slog.New(slog.DiscardHandler), Outages: r.outages})
	return r
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got  %+v\nwant %+v", got, want)
	}
}

func refused(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got the error %v, want one with %q", err, part)
		}
	}
}

var noon = time.Date(2025, 3, 3, 12, 0, 0, 0, time.UTC)

// raw returns records whose keys and values are the words, at noon.
func raw(name string, partition int32, words string) (records []*kgo.Record) {
	for word := range strings.FieldsSeq(words) {
		records = append(records, &kgo.Record{Topic: name, Partition: partition, Key: []byte(word), Value: []byte(word), Timestamp: noon})
	}
	return records
}

// typed is raw after decoding.
func typed(words string) (records []record) {
	for word := range strings.FieldsSeq(words) {
		records = append(records, record{Key: word, Value: millrace.Some(word), Time: noon})
	}
	return records
}

func (r *rig) put(name string, partition int32, words string) {
	r.t.Helper()
	r.Produce(raw(name, partition, words)...)
}

// begin writes words in a transaction, and returns what ends that.
func (r *rig) begin(id, name, words string) (end func(kgo.TransactionEndTry)) {
	r.t.Helper()
	client := r.Client(kgo.TransactionalID(r.Name(id)), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	r.Must(client.BeginTransaction())
	r.Must(client.ProduceSync(r.ctx, raw(name, 0, words)...).FirstErr())
	return func(how kgo.TransactionEndTry) {
		r.t.Helper()
		before := r.end(name)
		r.Must(client.EndTransaction(r.ctx, how))
		r.Await("the marker", func() bool { return r.end(name) > before })
	}
}

func (r *rig) end(name string) int64 {
	return must(r.Admin.ListEndOffsets(r.ctx, name))[name][0].Offset
}

// values returns what a read_committed consumer sees, by partition and then in order.
func (r *rig) values(name string) string {
	records := r.Read(name)
	slices.SortStableFunc(records, func(a, b *kgo.Record) int { return int(a.Partition - b.Partition) })
	var words []string
	for _, record := range records {
		words = append(words, string(record.Value))
	}
	return strings.Join(words, " ")
}

func (r *rig) source(name string, options ...kafkaio.SourceOptions) connector.Source[record] {
	return kafkaio.Source(r.config, topic{Name: name}, options...)
}

func (r *rig) open(s connector.Source[record], partition, position string) connector.Reader[record] {
	r.t.Helper()
	reader, err := s.Open(r.ctx, partition, position)
	r.Must(err)
	r.t.Cleanup(func() { _ = reader.Close() })
	return reader
}

// rowsOf reads until a Reader has nothing left, or ends.
func rowsOf[T any](ctx context.Context, reader connector.Reader[T]) (rows []connector.Row[T], _ error) {
	for {
		some := make([]connector.Row[T], 100)
		n, err := reader.Read(ctx, some)
		if rows = append(rows, some[:n]...); n == 0 || err != nil {
			return rows, err
		}
	}
}

// drain is rowsOf as words, with a full stop for the end.
func (r *rig) drain(reader connector.Reader[record]) string {
	r.t.Helper()
	rows, err := rowsOf(r.ctx, reader)
	var words []string
	for _, row := range rows {
		r.Must(row.Err)
		words = append(words, row.Value.Value.Value)
	}
	if errors.Is(err, io.EOF) {
		words, err = append(words, "."), nil
	}
	r.Must(err)
	return strings.Join(words, " ")
}

// next is drain for a Reader that may first say again that it has nothing left.
func (r *rig) next(reader connector.Reader[record]) string {
	r.t.Helper()
	for {
		if words := r.drain(reader); words != "" {
			return words
		}
	}
}

// A network is the connector's way to the brokers, which can be down for a while.
type network struct {
	line atomic.Pointer[kafkatest.Line]
}

func (r *rig) network() *network {
	n := new(network)
	n.mend()
	r.config.ClientOptions = append(r.config.ClientOptions, kgo.Dialer(func(ctx context.Context, kind, address string) (net.Conn, error) {
		return n.line.Load().Dial(ctx, kind, address)
	}))
	return n
}

func (n *network) cut()  { n.line.Load().Cut() }
func (n *network) mend() { n.line.Store(new(kafkatest.Line)) }

// A crash is a network that goes down for good after some requests, before the last one's answer.
type crash struct {
	config   kafkaio.Config
	happened chan struct{}
	line     kafkatest.Line
	left     atomic.Int64
}

func (r *rig) crashAfter(requests int) *crash {
	c := &crash{config: r.config, happened: make(chan struct{})}
	c.left.Store(int64(requests))
	c.config.ClientOptions = []kgo.Opt{kgo.Dialer(c.line.Dial), kgo.WithHooks(c)}
	return c
}

func (c *crash) OnBrokerWrite(kgo.BrokerMetadata, int16, int, time.Duration, time.Duration, error) {
	if c.left.Add(-1) == 0 {
		c.line.Cut()
		close(c.happened)
	}
}

func (r *rig) awaitOutage() {
	r.t.Helper()
	r.Await("an outage", func() bool { return len(r.outages.Current()) > 0 })
	equal(r.t, r.outages.Current()[0].Server, "Kafka at "+strings.Join(r.Brokers, ","))
}

func numbered(prefix string, n int) string {
	var words []string
	for i := range n {
		words = append(words, fmt.Sprint(prefix, i))
	}
	return strings.Join(words, " ")
}
