package local_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/local"
)

// These tests run in synctest bubbles, which fail if a goroutine is left behind.

// dawdle takes a time that makes later calls overtake earlier ones.
func dawdle(ctx context.Context, n int64) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(time.Duration(1+n*37%50) * time.Millisecond):
		return nil
	}
}

func TestAsyncBoundsItsCallsAndKeepsEachKeyInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		var running, most int
		count := func(n int) {
			mu.Lock()
			defer mu.Unlock()
			running += n
			most = max(most, running)
		}
		topology, results := millrace.NewTopology(), eventTopic("results")
		millrace.AsyncMap(millrace.Read(topology, in), millrace.Async{Concurrency: 8}, func(ctx context.Context, _ int64, e event) (event, error) {
			count(1)
			defer count(-1)
			return e, dawdle(ctx, e.At)
		}).Write(results)
		to := newSink[event]()
		finish(t, topology, config(t), local.From(in, sourceOf(2, events(600, 4)...)), local.To(results, to))

		next := []int64{0, 1, 2, 3}
		for _, e := range to.rows() {
			if e.At != next[e.Key] {
				t.Fatalf("key %d has the result %d where %d belongs", e.Key, e.At, next[e.Key])
			}
			next[e.Key] += 4
		}
		if len(to.rows()) != 600 || most != 8 {
			t.Errorf("%d results came from up to %d calls at a time, want 600 from 8", len(to.rows()), most)
		}
	})
}

func TestAsyncLosesAndDoublesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var crashes atomic.Int64
		topology := millrace.NewTopology()
		slow := millrace.AsyncMap(millrace.Read(topology, in), millrace.Async{}, func(ctx context.Context, _ int64, e event) (event, error) {
			if e.At == 700 && crashes.Add(1) == 1 {
				return e, errors.New("a crash")
			}
			return e, dawdle(ctx, e.At)
		})
		// A checkpoint's wait for the first calls closes windows, which start more.
		counts, _ := millrace.CountWindows(slow, millrace.Tumbling{Size: 10 * time.Millisecond}, millrace.WindowStore[int64, int64]{Name: "counts"})
		texts := millrace.AsyncMap(counts.Updates(), millrace.Async{}, func(ctx context.Context, w millrace.Windowed[int64], n int64) (string, error) {
			return fmt.Sprint(w.Key, w.Start.UnixMilli(), n), dawdle(ctx, w.Start.UnixMilli())
		})
		millrace.Rekey(texts, func(w millrace.Windowed[int64], _ string) int64 { return w.Key }).Write(out)

		from, to, cfg := sourceOf(1, events(1000, 5)...), newSink[string](), config(t)
		from.batch, from.pace, cfg.CheckpointEvery = 10, 20*time.Millisecond, 70*time.Millisecond
		bindings := []local.Binding{local.From(in, from), local.To(out, to)}
		for range 2 {
			stopAfter(t, 200*time.Millisecond, topology, cfg, bindings...)
		}
		_, err := run(t.Context(), topology, cfg, bindings...)
		expectError(t, err, "a crash")
		finish(t, topology, cfg, bindings...)

		var want []string
		for i := range 500 {
			want = append(want, fmt.Sprint(i%5, i/5*10, 2))
		}
		expectRows(t, to, want)
	})
}

func TestAsyncResultsNeedNoFurtherInput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var took atomic.Int64
		start, topology := time.Now(), millrace.NewTopology()
		millrace.AsyncMap(millrace.Read(topology, in), millrace.Async{}, func(ctx context.Context, _ int64, _ event) (string, error) {
			return "", dawdle(ctx, 1)
		}).Peek(func(int64, string) { took.Store(int64(time.Since(start))) }).Write(out)
		from, cfg := sourceOf(1, event{}), config(t)
		from.live, from.pace, cfg.CheckpointEvery = true, time.Second, time.Hour
		stopAfter(t, time.Minute, topology, cfg, local.From(in, from), local.To(out, newSink[string]()))
		if got := time.Duration(took.Load()); got != 1038*time.Millisecond {
			t.Errorf("the result came after %v, want a second to read and 38ms to call", got)
		}
	})
}

func TestCancelledCallsAreNotSkipped(t *testing.T) {
	type stream = millrace.Stream[int64, event]
	type call = func(context.Context, int64, event) (string, error)
	for _, add := range []func(stream, call) millrace.Stream[int64, string]{
		func(s stream, f call) millrace.Stream[int64, string] { return millrace.TryMap(s, f) },
		func(s stream, f call) millrace.Stream[int64, string] {
			return millrace.AsyncMap(s, millrace.Async{Concurrency: 2, Timeout: time.Hour}, f)
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			topology := millrace.NewTopology()
			topology.SkipFailures()
			add(millrace.Read(topology, in), func(ctx context.Context, _ int64, _ event) (string, error) {
				<-ctx.Done()
				return "", ctx.Err()
			}).Write(out)
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			stats, err := run(ctx, topology, config(t), local.From(in, sourceOf(1, events(20, 3)...)), local.To(out, newSink[string]()))
			if expectError(t, err, "did not stop within"); stats.Failed != 0 {
				t.Errorf("%d records failed, want none", stats.Failed)
			}
		})
	}
}

func TestAFailedRunWaitsForItsCalls(t *testing.T) {
	for tidying, want := range map[time.Duration]int64{time.Second: 0, time.Hour: 3} {
		synctest.Test(t, func(t *testing.T) {
			var running atomic.Int64
			topology := millrace.NewTopology()
			millrace.AsyncMap(millrace.Read(topology, in), millrace.Async{}, func(ctx context.Context, _ int64, e event) (string, error) {
				if e.At == 0 {
					time.Sleep(time.Second)
					return "", errors.New("a crash")
				}
				running.Add(1)
				defer running.Add(-1)
				<-ctx.Done()
				time.Sleep(tidying)
				return "", ctx.Err()
			}).Write(out)
			_, err := run(t.Context(), topology, config(t), local.From(in, sourceOf(1, events(4, 4)...)), local.To(out, newSink[string]()))
			if expectError(t, err, "a crash"); running.Load() != want {
				t.Errorf("Run left %d calls that take %v to end, want %d", running.Load(), tidying, want)
			}
			time.Sleep(tidying)
		})
	}
}
