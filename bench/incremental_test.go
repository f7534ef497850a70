package bench

import (
	"flag"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/local"
)

var (
	incrementalKeys = flag.Int64("keys", 5_000_000, "the keys in BenchmarkIncremental")
	increments      = flag.Int("checkpoints", 100, "the checkpoints that BenchmarkIncremental measures")
	incrementEvery  = flag.Duration("checkpoint-every", time.Second, "the time between them")
)

// BenchmarkIncremental changes 1% of the keys, chosen uniformly at random,
// between one checkpoint and the next, with the default budget and cache.
//
// upload-% is the mean upload as a share of a full checkpoint, and changed-% is
// the share of keys that did change. pause is what the runtime reports for a
// checkpoint. delay is seen from outside, and so includes evictions, stalls and
// garbage collection: the longest that any event of an interval took from being
// due to being processed. Percentiles are over the checkpoints.
func BenchmarkIncremental(b *testing.B) {
	for _, backend := range []millrace.Backend{millrace.Memory, millrace.LSM} {
		b.Run(backend.String(), func(b *testing.B) { incremental(b, backend, *incrementalKeys) })
	}
}

type timedEvent struct {
	Key, Amount int64
	Due         time.Duration // since the pacing began; 0 while filling
}

func incremental(b *testing.B, backend millrace.Backend, keys int64) {
	var began atomic.Pointer[time.Time]
	var longest atomic.Int64
	events := millrace.Topic[int64, timedEvent]{Name: "events", Key: func(e timedEvent) int64 { return e.Key }}
	topology := millrace.NewTopology()
	millrace.Aggregate(millrace.Read(topology, events), millrace.Store[int64, int64]{Name: "sums"},
		func(_, sum int64, e timedEvent) int64 {
			if e.Due > 0 {
				delay := int64(time.Since(*began.Load()) - e.Due)
				for old := longest.Load(); delay > old && !longest.CompareAndSwap(old, delay); {
					old = longest.Load()
				}
			}
			return sum + e.Amount
		})
	gap := *incrementEvery / time.Duration(keys/100)
	source := &script[timedEvent]{upTo: func() int64 { return keys }, row: func(n int64) timedEvent {
		e := generate(n, keys)
		return timedEvent{e.Key, e.Amount, gap * time.Duration(max(n+1-keys, 0))}
	}}

	// The first run's only checkpoint is a full one, with each row once.
	cfg := local.Config{StateDir: b.TempDir(), Backend: backend, CheckpointEvery: time.Hour}
	filled := runUntil(b, topology, cfg, local.From(events, source), func(app *local.App) bool { return app.Stats().Read == keys })
	full := filled.StorageStats().Checkpoint.Bytes

	cfg.CheckpointEvery = *incrementEvery
	source.upTo = func() int64 {
		if now := time.Now(); began.Load() == nil {
			began.Store(&now)
		}
		return keys + int64(time.Since(*began.Load())/gap)
	}
	var pauses, delays []time.Duration
	var last local.StorageStats
	var read int64
	runUntil(b, topology, cfg, local.From(events, source), func(app *local.App) bool {
		if stats := app.StorageStats(); stats.Checkpoint.ID != last.Checkpoint.ID {
			last, read = stats, app.Stats().Read
			pauses, delays = append(pauses, stats.Checkpoint.Pause), append(delays, time.Duration(longest.Swap(0)))
		}
		return len(pauses) == *increments
	})

	percent := func(total, whole int64) float64 { return 100 * float64(total) / float64(len(pauses)) / float64(whole) }
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(full)/(1<<20), "full-MiB")
	b.ReportMetric(percent(read, keys), "changed-%")
	b.ReportMetric(percent(last.UploadedBytes, full), "upload-%")
	if backend == millrace.LSM {
		b.ReportMetric(float64(last.LSM.BytesRead)/float64(read), "read-B/event")
	}
	for name, times := range map[string][]time.Duration{"pause": pauses, "delay": delays} {
		slices.Sort(times)
		b.ReportMetric(times[len(times)/2].Seconds()*1000, name+"-p50-ms")
		b.ReportMetric(times[(len(times)*99+99)/100-1].Seconds()*1000, name+"-p99-ms")
	}
}
