package local_test

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/local"
)

// diamonds sends each event to a last stage by four routes of different lengths,
// one of which makes eight of it. It writes the totals when the input ends.
func diamonds() *millrace.Topology {
	topology := millrace.NewTopology()
	hop := func(s millrace.Stream[int64, event], store string) millrace.Stream[int64, event] {
		s = millrace.Rekey(s, func(k int64, _ event) int64 { return k*7 + 1 })
		return millrace.ToTable(s, millrace.Store[int64, event]{Name: store}).Updates()
	}
	stream := millrace.Read(topology, in)
	first := hop(stream, "first")
	many := millrace.FlatMap(first, func(_ int64, e event) []event { return []event{e, e, e, e, e, e, e, e} })
	all := hop(hop(first, "second"), "third").Merge(hop(many, "many")).Merge(first).Merge(stream)
	all = millrace.Rekey(all, func(_ int64, e event) int64 { return e.Key % 4 })
	totals, _ := millrace.CountWindows(all, millrace.Tumbling{Size: time.Hour}, millrace.WindowStore[int64, int64]{Name: "totals"})
	text := millrace.Map(totals.Updates(), func(w millrace.Windowed[int64], n int64) string { return fmt.Sprint(w.Key, "=", n) })
	millrace.Rekey(text, func(w millrace.Windowed[int64], _ string) int64 { return w.Key }).Write(out)
	return topology
}

func TestDiamondsUnderBackPressureAndCheckpoints(t *testing.T) {
	t.Parallel()
	// It takes more events to fill the queues of more partitions.
	for _, c := range []struct{ partitions, workers, events int }{{1, 1, 12_000}, {2, 0, 12_000}, {3, 1, 16_000}, {9, 2, 60_000}} {
		t.Run(fmt.Sprintf("partitions=%d,workers=%d", c.partitions, c.workers), func(t *testing.T) {
			cfg, from, to := config(t), sourceOf(3, events(int64(c.events), 100)...), newSink[string]()
			cfg.Partitions, cfg.Workers, cfg.CheckpointEvery = c.partitions, c.workers, time.Microsecond
			from.hook = nth("Read", c.events/1000*3/4, inject)
			_, err := run(t.Context(), diamonds(), cfg, local.From(in, from), local.To(out, to))
			expectError(t, err, "injected")
			finish(t, diamonds(), cfg, local.From(in, from), local.To(out, to))
			total := fmt.Sprint("=", 11*c.events/4)
			expectRows(t, to, []string{"0" + total, "1" + total, "2" + total, "3" + total})
		})
	}
}

func counted(peek func(int64, int64)) *millrace.Topology {
	topology := millrace.NewTopology()
	counts := millrace.Count(millrace.Read(topology, in), millrace.Store[int64, int64]{Name: "counts"})
	counts.Updates().Peek(peek).Write(numbers)
	return topology
}

var numbers = millrace.Topic[int64, int64]{Name: "numbers"}

func TestWorkersBoundTheTasksAtWork(t *testing.T) {
	t.Parallel()
	var working, overlaps atomic.Int64
	topology := counted(func(int64, int64) {
		if working.Add(1) > 1 {
			overlaps.Add(1)
		}
		runtime.Gosched()
		working.Add(-1)
	})
	cfg := config(t)
	cfg.Partitions, cfg.Workers = 8, 1
	stats := finish(t, topology, cfg, local.From(in, sourceOf(2, events(5000, 100)...)), local.To(numbers, newSink[int64]()))
	if stats.Written != 5000 || overlaps.Load() > 0 {
		t.Errorf("%d records were written, %d of them beside another", stats.Written, overlaps.Load())
	}
}

func TestBlockedSinkPausesTheSource(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const total = 100_000
		cfg, from, to := config(t), sourceOf(1, events(total, 10)...), newSink[int64]()
		var reads atomic.Int64
		from.hook = func(context.Context, string) error { reads.Add(1); return nil }
		to.hook = nth("Write", 1, func(context.Context) error {
			time.Sleep(time.Minute)
			if n := reads.Load(); n > 30 {
				return fmt.Errorf("the source was called %d times meanwhile", n)
			}
			return nil
		})
		finish(t, counted(func(int64, int64) {}), cfg, local.From(in, from), local.To(numbers, to))
		if n := len(to.rows()); n != total {
			t.Errorf("%d rows were committed", n)
		}
	})
}

// A void is a sink that keeps nothing.
type void struct{}

func (v void) Open(context.Context, string, int) (local.Writer[int64], error) { return v, nil }
func (void) Commit(context.Context, []string) error                           { return nil }
func (void) Discard(context.Context, string) error                            { return nil }
func (void) Write(_ context.Context, rows []int64) (int, error)               { return len(rows), nil }
func (void) Prepare(context.Context, int64) (string, error)                   { return "", nil }
func (void) Close() error                                                     { return nil }

func TestRecordsAllocateNothing(t *testing.T) {
	const batches = 200
	rows := slices.Repeat(sourceOf(1, events(1024, 100)...).rows["0"], batches+60)
	for _, backend := range []millrace.Backend{millrace.Memory, millrace.LSM} {
		for _, noCache := range []bool{false, true} {
			t.Run(fmt.Sprintf("%v/NoCache=%t", backend, noCache), func(t *testing.T) {
				cfg, from := config(t), sourceOf[event](1)
				cfg.Backend, cfg.NoCache, cfg.CheckpointEvery = backend, noCache, time.Hour
				from.rows["0"] = rows
				var before, after runtime.MemStats
				reads := 0
				from.hook = func(context.Context, string) error {
					switch reads++; reads {
					case 50:
						runtime.ReadMemStats(&before)
					case 50 + batches:
						runtime.ReadMemStats(&after)
					}
					return nil
				}
				finish(t, counted(func(int64, int64) {}), cfg, local.From(in, from), local.To(numbers, void{}))
				if n := after.Mallocs - before.Mallocs; n > 10*batches {
					t.Errorf("%d batches of 1,024 records made %d allocations", batches, n)
				}
			})
		}
	}
}
