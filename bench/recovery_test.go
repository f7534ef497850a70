package bench

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"log/slog"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/kafkatest"
	"github.com/millrace-streams/millrace/kafka"
)

// A keeper is an instance on Kafka, in a process of its own so that it can be
// killed. It keeps a count and padding for each key, and reports the counts of the
// negative keys, which are probes.
type keeper struct {
	Brokers                 []string
	Application, In, Out    string
	StateDir, InstanceID    string
	Backend                 millrace.Backend
	Standbys, Padding       int
	Session, CheckpointEach time.Duration
}

const keeperVariable = "MILLRACE_BENCH_KEEPER"

func TestKeeper(t *testing.T) {
	var k keeper
	if json.Unmarshal([]byte(os.Getenv(keeperVariable)), &k) != nil {
		t.Skip("it is the child process of the benchmarks of recovery")
	}
	topology := millrace.NewTopology()
	rows := millrace.Aggregate(millrace.Read(topology, millrace.Topic[int64, int64]{Name: k.In}), millrace.Store[int64, []byte]{Name: "rows", NoCache: true},
		func(_ int64, old []byte, _ int64) []byte {
			row := make([]byte, 8, 8+k.Padding)
			copy(row, old)
			binary.BigEndian.PutUint64(row, binary.BigEndian.Uint64(row)+1)
			for len(row) < cap(row) {
				row = binary.BigEndian.AppendUint64(row, rand.Uint64())
			}
			return row
		})
	rows.Updates().Filter(func(key int64, _ []byte) bool { return key < 0 }).Write(millrace.Topic[int64, []byte]{Name: k.Out})
	app, err := kafka.New(topology, kafka.Config{
		Brokers: k.Brokers, Application: k.Application, StateDir: k.StateDir, InstanceID: k.InstanceID, Backend: k.Backend,
		Standbys: k.Standbys, SessionTimeout: k.Session, CheckpointEvery: k.CheckpointEach, Logger: slog.New(slog.DiscardHandler),
	})
	ctx, cancel := context.WithTimeout(t.Context(), 15*time.Minute)
	defer cancel()
	if err == nil {
		err = app.Run(ctx)
	}
	t.Fatal(err)
}

func (k keeper) start(b *testing.B) (kill func()) {
	settings, _ := json.Marshal(k)
	child := exec.Command(os.Args[0], "-test.run=^TestKeeper$")
	child.Env, child.Stdout, child.Stderr = append(os.Environ(), keeperVariable+"="+string(settings)), os.Stderr, os.Stderr
	if err := child.Start(); err != nil {
		b.Fatal(err)
	}
	kill = func() {
		_ = child.Process.Signal(syscall.SIGKILL)
		_ = child.Wait()
	}
	b.Cleanup(kill)
	return kill
}

// A prober feeds keepers, and waits for their committed answers.
type prober struct {
	*kafkatest.Cluster
	b       *testing.B
	keeper  keeper
	keys    []int64 // a probe for each partition
	sent    uint64
	answers *kgo.Client
}

const keeperPartitions = 4

func long(n int64) []byte { return binary.BigEndian.AppendUint64(nil, uint64(n)) }

func newProber(b *testing.B) *prober {
	c := kafkatest.NewReal(b)
	p := &prober{Cluster: c, b: b, keys: make([]int64, keeperPartitions)}
	p.keeper = keeper{Brokers: c.Brokers, Application: c.Name("app"), In: c.Topic("in", keeperPartitions), Out: c.Topic("out", 1)}
	for key := int64(-1); slices.Contains(p.keys, 0); key-- {
		p.keys[kafkatest.Partition(long(key), keeperPartitions)] = key
	}
	p.answers = c.Client(kgo.ConsumeTopics(p.keeper.Out), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	return p
}

func (p *prober) send(keys ...int64) {
	var records []*kgo.Record
	for _, key := range keys {
		records = append(records, &kgo.Record{Topic: p.keeper.In, Partition: kafkatest.Partition(long(key), keeperPartitions), Key: long(key), Value: long(0)})
	}
	p.Produce(records...)
}

func (p *prober) fill(to int64) {
	for from := int64(0); from < to; from += 10_000 {
		var keys []int64
		for key := from; key < min(from+10_000, to); key++ {
			keys = append(keys, key)
		}
		p.send(keys...)
	}
}

// probe returns once every partition has answered with the right count.
func (p *prober) probe() {
	p.sent++
	p.send(p.keys...)
	ctx, cancel := context.WithTimeout(p.b.Context(), 10*time.Minute)
	defer cancel()
	for left := keeperPartitions; left > 0; {
		fetches := p.answers.PollFetches(ctx)
		p.Must(fetches.Err())
		for r := range fetches.RecordsAll() {
			if left--; binary.BigEndian.Uint64(r.Value) != p.sent {
				p.b.Fatalf("probe %d was answered with %d", p.sent, binary.BigEndian.Uint64(r.Value))
			}
		}
	}
}

// BenchmarkKafkaResume times a start after SIGKILL, up to committed output from
// every partition, with 1 GiB of state: from the local checkpoints, and from the
// changelogs alone.
func BenchmarkKafkaResume(b *testing.B) {
	const rows, rowBytes = 1 << 20, 1 << 10
	for _, backend := range []millrace.Backend{millrace.Memory, millrace.LSM} {
		b.Run(backend.String(), func(b *testing.B) {
			p := newProber(b)
			k := p.keeper
			k.Backend, k.Padding, k.InstanceID, k.StateDir, k.CheckpointEach = backend, rowBytes-8, "one", b.TempDir(), 5*time.Second
			kill := k.start(b)
			p.fill(rows)
			p.probe()
			time.Sleep(3 * k.CheckpointEach)
			p.fill(rows / 100) // the tail
			p.probe()

			resume := func() float64 {
				kill()
				began := time.Now()
				kill = k.start(b)
				p.probe()
				return time.Since(began).Seconds()
			}
			fromCheckpoint := resume()
			k.StateDir = b.TempDir()
			fromChangelog := resume()
			kill()
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(fromCheckpoint, "checkpoint-s")
			b.ReportMetric(fromChangelog, "changelog-s")
			b.ReportMetric(fromCheckpoint/fromChangelog, "ratio")
		})
	}
}

// BenchmarkKafkaStandby times a failover, from when the broker drops a killed
// instance from its group up to committed output from every partition.
func BenchmarkKafkaStandby(b *testing.B) {
	p := newProber(b)
	start := func() (kill func()) {
		k := p.keeper
		k.Padding, k.Standbys, k.Session, k.StateDir = 1016, 1, 3*time.Second, b.TempDir()
		return k.start(b)
	}
	members := func() (n, partitions int) {
		groups, err := p.Admin.DescribeGroups(b.Context(), p.keeper.Application)
		p.Must(err)
		group := groups[p.keeper.Application]
		for _, m := range group.Members {
			if assigned, ok := m.Assigned.AsConsumer(); ok && len(assigned.Topics) > 0 && len(assigned.Topics[0].Partitions) == keeperPartitions/2 {
				partitions += keeperPartitions / 2
			}
		}
		return len(group.Members), partitions
	}
	kill := start()
	p.fill(100_000)
	var times []float64
	for range 5 {
		next := start()
		p.Await("an even spread", func() bool { _, partitions := members(); return partitions == keeperPartitions })
		p.probe()
		time.Sleep(3 * time.Second) // The first instance's standbys are new.
		p.fill(10_000)
		kill()
		for n := 2; n == 2; n, _ = members() {
			time.Sleep(5 * time.Millisecond)
		}
		noticed := time.Now()
		p.probe()
		times, kill = append(times, time.Since(noticed).Seconds()), next
	}
	slices.Sort(times)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(times[len(times)/2], "median-s")
	b.ReportMetric(times[len(times)-1], "worst-s")
}
