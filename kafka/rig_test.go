package kafka_test

import (
	"context"
	"encoding/binary"
	"flag"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/kafkatest"
	"github.com/millrace-streams/millrace/kafka"
)

// TestMain lets more tests run at once than there are cores, since they mostly wait.
func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "16")
	debug.SetGCPercent(400) // Clients and fake brokers make much garbage on a small heap.
	os.Exit(m.Run())
}

// The tests keep to one key and value type, which spares the compiler.
type (
	topic  = millrace.Topic[string, int64]
	stream = millrace.Stream[string, int64]
	store  = millrace.Store[string, int64]
)

// A rig is a cluster, and the instances that a test runs on it.
type rig struct {
	*kafkatest.Cluster
	t          *testing.T
	partitions map[string]int
}

func newRig(t *testing.T) *rig { return rigOn(t, kafkatest.New) }

func rigOn(t *testing.T, cluster func(testing.TB) *kafkatest.Cluster) *rig {
	t.Parallel()
	return &rig{cluster(t), t, map[string]int{}}
}

func (r *rig) topic(name string, partitions int, settings ...string) topic {
	name = r.Topic(name, partitions, settings...)
	r.partitions[name] = partitions
	return topic{Name: name}
}

// config has time-outs that no machine is slow enough to meet.
func (r *rig) config() kafka.Config {
	return kafka.Config{
		Brokers: r.Brokers, Application: r.Name("app"), StateDir: r.t.TempDir(), CommitEvery: 30 * time.Millisecond,
		SessionTimeout: time.Minute, TransactionTimeout: 10 * time.Minute, ConnectTimeout: time.Minute, StopTimeout: time.Minute,
	}
}

// never is a period that no test lasts for. As CommitEvery, it leaves only the
// commit with which a task starts, before it has read anything.
const never = 5 * time.Minute

// An event is a record. Its time is in milliseconds from an epoch.
type event struct {
	key       string
	value, at int64
}

const epoch = 1_699_999_200_000 // on the hour

func long(n int64) []byte { return binary.BigEndian.AppendUint64(nil, uint64(n)) }

func (r *rig) record(to topic, e event) *kgo.Record {
	return &kgo.Record{
		Topic: to.Name, Partition: kafkatest.Partition([]byte(e.key), r.partitions[to.Name]),
		Key: []byte(e.key), Value: long(e.value), Timestamp: time.UnixMilli(epoch + e.at),
	}
}

func (r *rig) send(to topic, events ...event) {
	r.t.Helper()
	var records []*kgo.Record
	for _, e := range events {
		records = append(records, r.record(to, e))
	}
	r.Produce(records...)
}

func (r *rig) sendTo(to topic, partition int32, events ...event) {
	r.t.Helper()
	var records []*kgo.Record
	for _, e := range events {
		record := r.record(to, e)
		record.Partition, records = partition, append(records, record)
	}
	r.Produce(records...)
}

// ones returns n events of the value 1, spread over so many keys.
func ones(n, keys int) (events []event) {
	for i := range n {
		events = append(events, event{fmt.Sprint("k", i%keys), 1, int64(i)})
	}
	return events
}

// each returns what so many keys of ones come to, if each has one total.
func each(keys int, total int64) map[string]int64 {
	totals := map[string]int64{}
	for _, e := range ones(keys, keys) {
		totals[e.key] = total
	}
	return totals
}

// lines returns a topic's records as sorted "key=value".
func (r *rig) lines(from topic) (lines []string) {
	for _, record := range r.Read(from.Name) {
		lines = append(lines, fmt.Sprintf("%s=%d", record.Key, int64(binary.BigEndian.Uint64(record.Value))))
	}
	slices.Sort(lines)
	return lines
}

// table returns the last value of each key in a topic.
func (r *rig) table(from topic) map[string]int64 {
	rows := map[string]int64{}
	for _, record := range r.Read(from.Name) {
		if delete(rows, string(record.Key)); record.Value != nil {
			rows[string(record.Key)] = int64(binary.BigEndian.Uint64(record.Value))
		}
	}
	return rows
}

func (r *rig) awaitTable(from topic, want map[string]int64) {
	r.t.Helper()
	var got map[string]int64
	defer func() {
		if r.t.Failed() {
			r.t.Logf("got %v, want %v", got, want)
		}
	}()
	r.Await("the rows of "+from.Name, func() bool { got = r.table(from); return maps.Equal(got, want) })
}

func (r *rig) awaitLines(from topic, want ...string) {
	r.t.Helper()
	var got []string
	defer func() {
		if r.t.Failed() {
			r.t.Logf("got %q, want %q", got, want)
		}
	}()
	slices.Sort(want)
	r.Await("the records of "+from.Name, func() bool { got = r.lines(from); return len(got) >= len(want) })
	if !slices.Equal(got, want) {
		r.t.FailNow()
	}
}

// checkCounting fails unless each key's records count up by one, from 1.
func (r *rig) checkCounting(from topic) {
	r.t.Helper()
	last := map[string]uint64{}
	for _, record := range r.Read(from.Name) {
		key, n := string(record.Key), binary.BigEndian.Uint64(record.Value)
		if last[key]++; n != last[key] {
			r.t.Fatalf("record %d of key %s is %d", last[key], key, n)
		}
	}
}

func add(_ string, total, v int64) int64 { return total + v }

// summing writes every running total of in to out.
func summing(in, out topic) *millrace.Topology {
	t := millrace.NewTopology()
	millrace.Reduce(millrace.Read(t, in), store{Name: "sums", NoCache: true}, add).Write(out)
	return t
}

// shuffled makes a stream go through a repartition topic, with the keys that it has.
func shuffled(s stream) stream {
	return millrace.Rekey(s, func(key string, _ int64) string { return key })
}

func summingShuffled(in, out topic) *millrace.Topology {
	t := millrace.NewTopology()
	millrace.Reduce(shuffled(millrace.Read(t, in)), store{Name: "sums", NoCache: true}, add).Write(out)
	return t
}

// named returns the results of windows under "key@start".
func named(windows millrace.Table[millrace.Windowed[string], int64]) stream {
	return millrace.Rekey(windows.Updates(), func(w millrace.Windowed[string], _ int64) string {
		return fmt.Sprintf("%s@%d", w.Key, w.Start.UnixMilli()-epoch)
	})
}

// An instance is an App that is running, or has run.
type instance struct {
	*kafka.App
	kafkatest.Line
	r      *rig
	cfg    kafka.Config
	cancel context.CancelFunc
	done   chan struct{}
	err    error
	seen   bool // the test has had err

	mu  sync.Mutex
	log strings.Builder
}

func (r *rig) start(topology *millrace.Topology, cfg kafka.Config, bindings ...kafka.Binding) *instance {
	r.t.Helper()
	i := &instance{r: r, cfg: cfg, done: make(chan struct{})}
	cfg.Logger = slog.New(slog.NewTextHandler(i, nil))
	if cfg.TLS == nil {
		cfg.ClientOptions = append(slices.Clip(cfg.ClientOptions), kgo.Dialer(i.Dial))
	}
	var err error
	i.App, err = kafka.New(topology, cfg, bindings...)
	r.Must(err)
	ctx, cancel := context.WithCancel(context.Background())
	i.cancel = cancel
	go func() {
		defer close(i.done)
		i.err = i.Run(ctx)
	}()
	r.t.Cleanup(func() {
		if i.over() && !i.seen && i.err != nil {
			r.t.Errorf("an instance failed: %v", i.err)
		}
		if r.t.Failed() {
			kafka.Crash(i.App)
		}
		i.cancel()
		<-i.done
		if r.t.Failed() {
			r.t.Logf("%+v\n%s", i.Stats(), i.logged())
		}
	})
	return i
}

func (i *instance) Write(p []byte) (int, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.log.Write(p)
}

func (i *instance) logged() string {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.log.String()
}

func (i *instance) over() bool {
	select {
	case <-i.done:
		return true
	default:
		return false
	}
}

// wait returns what Run did.
func (i *instance) wait() error {
	i.r.t.Helper()
	i.r.Await("Run to return", i.over)
	i.seen = true
	return i.err
}

// id returns the instance's name in the group, unless it has an InstanceID.
func (i *instance) id() string {
	data, err := os.ReadFile(filepath.Join(i.cfg.StateDir, "instance"))
	i.r.Must(err)
	return strings.Fields(string(data))[0]
}

func (i *instance) stop() {
	i.r.t.Helper()
	i.cancel()
	i.r.Must(i.wait())
	i.r.Await("it to have left", func() bool { return !slices.Contains(i.r.Members(i.cfg.Application), i.id()) })
}

// crash ends the instance without a word to the brokers, which keep its tasks for it.
func (i *instance) crash() {
	i.r.t.Helper()
	i.Cut()
	kafka.Crash(i.App)
	i.cancel()
	i.r.Await("the crash", func() bool { kafka.Crash(i.App); return i.over() })
	i.seen = true
}

// expire takes the instance out of the group, as the time-out of its session would.
func (i *instance) expire() {
	i.r.t.Helper()
	i.r.Await("its session to end", func() bool {
		_, _ = i.r.Admin.LeaveGroup(i.r.t.Context(), kadm.LeaveGroup(i.cfg.Application).InstanceIDs(i.id()))
		return !slices.Contains(i.r.Members(i.cfg.Application), i.id())
	})
}

// kill is a crash that the instance does not come back from.
func (i *instance) kill() {
	i.r.t.Helper()
	i.Cut()
	i.expire()
	i.crash()
}

func (i *instance) awaitStats(what string, done func(kafka.Stats) bool) {
	i.r.t.Helper()
	i.r.Await(what, func() bool { return done(i.Stats()) })
}

func (i *instance) awaitActive(n int) {
	i.r.t.Helper()
	i.awaitStats(fmt.Sprint(n, " active tasks"), func(s kafka.Stats) bool { return s.Active == n && s.Restoring == 0 })
}

// fails checks that Run ends with an error that has all of some words.
func (i *instance) fails(words ...string) {
	i.r.t.Helper()
	_ = i.failure(words...)
}

// failure is fails that returns the error.
func (i *instance) failure(words ...string) error {
	i.r.t.Helper()
	err := i.wait()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			i.r.t.Fatalf("got the error %v, want one with %q", err, word)
		}
	}
	return err
}

// load sends rounds of ones to so many keys until the result is called, which
// returns how many there were.
func (r *rig) load(to topic, keys int) (finish func() (rounds int64)) {
	ctx, cancel := context.WithCancel(r.t.Context())
	client, done := r.Client(kgo.RecordPartitioner(kgo.ManualPartitioner())), make(chan int64, 1)
	go func() {
		var rounds int64
		for ; ctx.Err() == nil; rounds++ {
			var records []*kgo.Record
			for _, e := range ones(keys, keys) {
				records = append(records, r.record(to, e))
			}
			if client.ProduceSync(r.t.Context(), records...).FirstErr() != nil {
				break
			}
			time.Sleep(20 * time.Millisecond)
		}
		done <- rounds
	}()
	return func() int64 { cancel(); return <-done }
}

func backends(t *testing.T, test func(t *testing.T, backend millrace.Backend)) {
	t.Parallel()
	for _, backend := range []millrace.Backend{millrace.Memory, millrace.LSM} {
		t.Run(backend.String(), func(t *testing.T) { test(t, backend) })
	}
}
