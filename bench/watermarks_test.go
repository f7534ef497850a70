package bench

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/kafkatest"
	"github.com/millrace-streams/millrace/kafka"
)

// traffic counts the bytes that an application writes.
type traffic struct{ bytes atomic.Int64 }

func (t *traffic) OnProduceBatchWritten(_ kgo.BrokerMetadata, _ string, _ int32, m kgo.ProduceBatchMetrics) {
	t.bytes.Add(int64(m.CompressedBytes))
}

func cpuSeconds() float64 {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
}

// BenchmarkKafkaWatermarks runs one count through a shuffle of 64 by 64 partitions,
// with a watermark and without. A trickle is the worst case: every sender's
// watermark moves at every commit, and it has no records for most receivers.
func BenchmarkKafkaWatermarks(b *testing.B) {
	const partitions, backlog, phase = 64, 4_000_000, 10 * time.Second
	c := kafkatest.NewReal(b)
	for _, name := range []string{"without", "with"} {
		b.Run(name, func(b *testing.B) {
			in := millrace.Topic[int64, int64]{Name: c.Topic(name, partitions)}
			if name == "with" {
				in.Watermark = millrace.InOrder()
			}
			var sent int64
			random := rand.New(rand.NewPCG(1, 2))
			send := func(n int64) {
				records := make([]*kgo.Record, n)
				for i := range records {
					records[i] = &kgo.Record{Topic: in.Name, Partition: int32(sent % partitions), Value: long(random.Int64N(10_000)), Timestamp: time.UnixMilli(sent)}
					sent++
				}
				c.Produce(records...)
			}
			topology := millrace.NewTopology()
			var counted atomic.Int64
			byValue := millrace.Rekey(millrace.Read(topology, in), func(_, v int64) int64 { return v })
			millrace.Count(byValue, millrace.Store[int64, int64]{Name: "counts", NoCache: true}).Updates().Peek(func(_, _ int64) { counted.Add(1) })
			var written traffic
			app, err := kafka.New(topology, kafka.Config{
				Brokers: c.Brokers, Application: c.Name(name + "-app"), StateDir: b.TempDir(),
				ClientOptions: []kgo.Opt{kgo.WithHooks(&written)}, Logger: slog.New(slog.DiscardHandler),
			})
			c.Must(err)
			for sent < backlog {
				send(100_000)
			}
			ctx, stop := context.WithCancel(b.Context())
			done := make(chan error, 1)
			go func() { done <- app.Run(ctx) }()
			measure := func(unit string, per float64, work func()) {
				bytes, cpu := written.bytes.Load(), cpuSeconds()
				work()
				b.ReportMetric(float64(written.bytes.Load()-bytes)/per, "B/"+unit)
				b.ReportMetric((cpuSeconds()-cpu)/per*1e6, "cpu-µs/"+unit)
			}
			drain := func() { c.Await("the count", func() bool { return counted.Load() >= sent }) }

			measure("record", backlog, drain)
			measure("trickle-s", phase.Seconds(), func() {
				for began, ticks := time.Now(), time.Tick(100*time.Millisecond); time.Since(began) < phase; <-ticks {
					send(partitions)
				}
			})
			drain()
			time.Sleep(3 * time.Second)
			measure("idle-s", phase.Seconds(), func() { time.Sleep(phase) })
			stop()
			if c.Must(<-done); counted.Load() != sent {
				b.Fatalf("%d records of %d were counted", counted.Load(), sent)
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}
