package bench

import (
	"context"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/local"
)

const (
	checkpointEvery = 2 * time.Second
	checkpoints     = 5 // in one measurement
)

// BenchmarkKeyedSum keeps a running sum for each key. floor is the least that
// the job could cost in Go; the others shuffle the records, emit every update
// and take checkpoints. Each measures for ten seconds, whatever b.N is.
func BenchmarkKeyedSum(b *testing.B) {
	for _, size := range []struct {
		name string
		keys int64
	}{{"10k", 10_000}, {"5M", 5_000_000}} {
		var floor float64
		b.Run("floor/keys="+size.name, func(b *testing.B) { floor = bareMap(b, size.keys) })
		for _, backend := range []millrace.Backend{millrace.Memory, millrace.LSM} {
			b.Run(backend.String()+"/keys="+size.name, func(b *testing.B) {
				if rate := keyedSum(b, backend, size.keys); floor > 0 {
					b.ReportMetric(rate/floor, "of-floor")
				}
			})
		}
	}
}

func report(b *testing.B, records int64, elapsed time.Duration) (rate float64) {
	rate = float64(records) / elapsed.Seconds()
	b.ReportMetric(rate, "rec/s")
	b.ReportMetric(0, "ns/op")
	return rate
}

func bareMap(b *testing.B, keys int64) float64 {
	sums := map[int64]int64{}
	for k := range keys {
		sums[k] = 0
	}
	var records, want int64
	start := time.Now()
	for time.Since(start) < checkpoints*checkpointEvery {
		for range 1 << 16 {
			e := generate(records, keys)
			sums[e.Key] += e.Amount
			want += e.Amount
			records++
		}
	}
	elapsed := time.Since(start)
	for _, sum := range sums {
		want -= sum
	}
	if want != 0 {
		b.Fatalf("the sums are off by %d", want)
	}
	return report(b, records, elapsed)
}

func keyedSum(b *testing.B, backend millrace.Backend, keys int64) float64 {
	events := millrace.Topic[int64, event]{Name: "events", Key: func(e event) int64 { return e.Key }}
	totals := millrace.Topic[int64, int64]{Name: "totals"}
	topology := millrace.NewTopology()
	millrace.Aggregate(millrace.Read(topology, events), millrace.Store[int64, int64]{Name: "sums"},
		func(_, sum int64, e event) int64 { return sum + e.Amount }).Write(totals)

	source := &generator{keys: keys}
	sink := newCounter(keys)
	app, err := local.New(topology,
		local.Config{StateDir: b.TempDir(), Backend: backend, NoCache: true, CheckpointEvery: checkpointEvery},
		local.From(events, source), local.ToRecords(totals, sink))
	if err != nil {
		b.Fatal(err)
	}
	var stopped atomic.Bool
	done := make(chan error, 1)
	go func() {
		done <- app.Run(context.Background())
		stopped.Store(true)
	}()
	await := func(reached func(local.Stats) bool) local.Stats {
		for ; !stopped.Load(); time.Sleep(5 * time.Millisecond) {
			if stats := app.Stats(); reached(stats) {
				return stats
			}
		}
		b.Fatalf("the job stopped early: %v", <-done)
		return local.Stats{}
	}

	// Measure from one commit to another, once every key has a row.
	filled := await(func(s local.Stats) bool { return s.Written >= keys && source.filled() })
	first := await(func(s local.Stats) bool { return s.Checkpoints > filled.Checkpoints })
	start, before := time.Now(), mallocs()
	last := await(func(s local.Stats) bool { return s.Checkpoints >= first.Checkpoints+checkpoints })
	elapsed, allocated := time.Since(start), mallocs()-before

	source.stop.Store(true)
	if err := <-done; err != nil {
		b.Fatal(err)
	}
	sink.verify(b, source)
	records := last.Written - first.Written
	b.ReportMetric(float64(allocated)/float64(records), "allocs/rec")
	return report(b, records, elapsed)
}

func mallocs() uint64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.Mallocs
}
