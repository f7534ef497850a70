package local_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/local"
)

// A gauge is a count and the highest that it has been.
type gauge struct {
	mu        sync.Mutex
	now, peak int
}

func (g *gauge) add(n int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.now += n
	g.peak = max(g.peak, g.now)
}

// counting returns a hook that counts what is open.
func (g *gauge) counting(open, closed string) hook {
	return func(_ context.Context, call string) error {
		switch call {
		case open:
			g.add(1)
		case closed:
			g.add(-1)
		}
		return nil
	}
}

// grid returns a source with so many partitions and rows in each. Its names sort
// in the order of their numbers.
func grid(partitions, rows int, at func(partition, row int) event) *source[event] {
	s := &source[event]{rows: map[string][]local.Row[event]{}}
	for p := range partitions {
		list := make([]local.Row[event], rows)
		for i := range list {
			list[i] = local.Row[event]{Value: at(p, i), Offset: int64(i)}
		}
		s.rows[fmt.Sprintf("%06d", p)] = list
	}
	return s
}

func TestManyPartitionsShareReadersTasksAndWriters(t *testing.T) {
	const partitions, rows = 3000, 7
	from, to := grid(partitions, rows, func(p, i int) event { return event{At: int64(p*rows + i + 1)} }), newSink[string]()
	var readers, writers gauge
	var goroutines atomic.Int64
	count := readers.counting("Source.Open", "Reader.Close")
	from.batch, from.hook = 3, func(ctx context.Context, call string) error {
		goroutines.Store(max(goroutines.Load(), int64(runtime.NumGoroutine())))
		return count(ctx, call)
	}
	to.hook = writers.counting("Sink.Open", "Writer.Close")
	finish(t, echoed(), config(t), local.From(in, from), local.To(out, to))
	var want []string
	for i := range partitions * rows {
		want = append(want, fmt.Sprint(i+1))
	}
	expectRows(t, to, want)
	if readers.now != 0 || readers.peak > 256 || writers.peak > 3 || goroutines.Load() > 1000 {
		t.Errorf("%d readers were open at once and %d still are, with %d writers and %d goroutines", readers.peak, readers.now, writers.peak, goroutines.Load())
	}
}

// Each partition is out of order in its own way, and the job is stopped often.
func TestManyPartitionsKeepTheirOwnWatermarks(t *testing.T) {
	for _, noAlignment := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(1, 2))
			var start, highest int64
			var want []string
			counts := map[[2]int64]int{}
			from := grid(400, 12, func(_, i int) event {
				if i == 0 {
					start, highest = random.Int64N(60_000), 0
				}
				e := event{Key: random.Int64N(3), At: 1 + start + 300*int64(i) + random.Int64N(1500)}
				if window := e.At / 1000 * 1000; window+1000 <= highest {
					want = append(want, fmt.Sprint("late@", e.At))
				} else {
					counts[[2]int64{e.Key, window}]++
				}
				highest = max(highest, e.At)
				return e
			})
			for w, n := range counts {
				want = append(want, fmt.Sprintf("%d@%d=%d", w[0], w[1], n))
			}
			from.batch, from.pace = 5, time.Millisecond
			cfg, to := config(t), newSink[string]()
			cfg.NoAlignment = noAlignment
			for range 3 {
				stopAfter(t, 5*time.Millisecond, perSecond(in), cfg, local.From(in, from), local.To(out, to))
			}
			finish(t, perSecond(in), cfg, local.From(in, from), local.To(out, to))
			expectRows(t, to, want)
		})
	}
}

// The names of the partitions say nothing of their order in time.
func TestManyPartitionsOfSeparateSpansKeepFewWindowsOpen(t *testing.T) {
	const partitions, rows = 300, 200
	spans := rand.New(rand.NewPCG(1, 2)).Perm(partitions)
	from := grid(partitions, rows, func(p, i int) event { return event{At: int64(1000*(spans[p]*rows+i) + 1)} })
	topology := millrace.NewTopology()
	var open gauge
	counts, _ := millrace.AggregateWindows(millrace.Read(topology, in), millrace.Tumbling{Size: time.Second}, millrace.WindowStore[int64, int64]{Name: "counts"},
		func(_, n int64, _ event) int64 {
			open.add(1)
			return n + 1
		})
	counts.Updates().Peek(func(_ millrace.Windowed[int64], n int64) { open.add(-int(n)) })
	cfg := config(t)
	cfg.Partitions, cfg.MaxLead = 2, 2048
	if stats := finish(t, topology, cfg, local.From(in, from)); stats.Late != 0 || open.now != 0 || open.peak > partitions*rows/3 {
		t.Errorf("%d windows were open at once, and %d never closed; %+v", open.peak, open.now, stats)
	}
}

// slowToOpen holds one partition back until open is closed.
type slowToOpen struct {
	*source[event]
	partition string
	open      chan struct{}
}

func (s slowToOpen) Open(ctx context.Context, partition, position string) (local.Reader[event], error) {
	if partition == s.partition {
		<-s.open
	}
	return s.source.Open(ctx, partition, position)
}

func TestUnopenedPartitionHoldsTimeBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		from, to := grid(500, 3, func(_, i int) event { return event{At: int64(1 + 1000*i)} }), newSink[string]()
		open := make(chan struct{})
		cfg, _ := timeConfig(t)
		app, stop := launch(t, perSecond(in), cfg, local.From(in, slowToOpen{from, "000250", open}), local.To(out, to))
		expectWritten(t, app, time.Second, 0)
		_, root := lastStage(app)
		if partitions := app.Status().Stages[0].Partitions; len(partitions) != 500 || root.Partition != "000250" {
			t.Errorf("the status has %d partitions, and blames %v", len(partitions), root)
		}
		close(open)
		synctest.Wait()
		stopCleanly(t, stop)
		expectRows(t, to, []string{"0@0=500", "0@1000=500", "0@2000=500"})
	})
}

// lookups joins each event to the table's row, and writes both their times.
func lookups(table millrace.Topic[int64, event]) *millrace.Topology {
	topology := millrace.NewTopology()
	rows := millrace.ReadTable(topology, table, millrace.Store[int64, event]{Name: "rows"})
	millrace.JoinTable(millrace.Read(topology, in), rows, func(_ int64, e, row event) string { return fmt.Sprint(e.At, "-", row.At) }).Write(out)
	return topology
}

func TestManyPartitionsAreMergedInTimeOrder(t *testing.T) {
	const partitions, rows = 200, 20
	for name, at := range map[string]func(p, i int) int{
		"interleaved": func(p, i int) int { return i*partitions + p },
		"in sequence": func(p, i int) int { return (partitions-1-p)*rows + i },
	} {
		inBubble(t, name, func(t *testing.T) {
			row := func(p, i int) event { return event{At: int64(at(p, i) + 1)} }
			var readers gauge
			stream, table, other := grid(partitions, rows, row), grid(partitions, rows, row), eventTopic("other")
			for _, s := range []*source[event]{stream, table} {
				s.batch, s.pace, s.hook = 6, time.Millisecond, readers.counting("Source.Open", "Reader.Close")
			}
			cfg, to := config(t), newSink[string]()
			bindings := []local.Binding{local.From(in, stream), local.From(other, table), local.To(out, to)}
			for range 2 {
				stopAfter(t, 10*time.Millisecond, lookups(other), cfg, bindings...)
			}
			finish(t, lookups(other), cfg, bindings...)
			var want []string
			for i := range partitions * rows {
				want = append(want, fmt.Sprint(i+1, "-", i+1))
			}
			if expectRows(t, to, want); readers.peak > 64 || readers.now != 0 {
				t.Errorf("%d readers were open at once, and %d still are", readers.peak, readers.now)
			}
		})
	}
}

// A bounded source is treated as files are.
type bounded struct{ *source[event] }

func (bounded) Bounded() bool { return true }

func TestMergeOfWideRowsHoldsOnlyTheTimesOfMost(t *testing.T) {
	const partitions, rows = 300, 3
	row, wide := func(p, i int) event { return event{At: int64((partitions-1-p)*rows + i + 1)} }, strings.Repeat("x", 1<<20)
	stream, other, to := grid(partitions, rows, row), eventTopic("other"), newSink[string]()
	var want []string
	for _, list := range stream.rows {
		for i := range list {
			list[i].Raw, want = wide, append(want, fmt.Sprint(list[i].Value.At, "-", list[i].Value.At))
		}
	}
	var read atomic.Int64
	from := local.WrapSource(bounded{stream}, func(ctx context.Context, r local.Reader[event], rows []local.Row[event]) (int, error) {
		n, err := r.Read(ctx, rows)
		read.Add(int64(n))
		return n, err
	})
	finish(t, lookups(other), config(t), local.From(in, from), local.From(other, grid(partitions, rows, row)), local.To(out, to))
	expectRows(t, to, want)
	if twice := read.Load() - partitions*rows; twice < partitions/2 {
		t.Errorf("only %d first rows were let go and read again", twice)
	}
}

// A stream is a live source whose partitions are all read by one function.
type stream struct {
	*source[event]
	read func(ctx context.Context, partition string, rows []local.Row[event]) (int, error)
}

func (s stream) Open(_ context.Context, partition, _ string) (local.Reader[event], error) {
	return streamReader{s: s, partition: partition}, nil
}

type streamReader struct {
	wireReader
	s         stream
	partition string
}

func (r streamReader) Read(ctx context.Context, rows []local.Row[event]) (int, error) {
	return r.s.read(ctx, r.partition, rows)
}

func TestNoLivePartitionStarves(t *testing.T) {
	const partitions = 300
	block := func(ctx context.Context) (int, error) { <-ctx.Done(); return 0, ctx.Err() }
	for name, then := range map[string]func(ctx context.Context, reads int, rows []local.Row[event]) (int, error){
		"blocks at once": func(ctx context.Context, _ int, _ []local.Row[event]) (int, error) { return block(ctx) },
		"catches up, and blocks": func(ctx context.Context, reads int, _ []local.Row[event]) (int, error) {
			if reads == 2 {
				return 0, nil
			}
			return block(ctx)
		},
		"never catches up": func(_ context.Context, _ int, rows []local.Row[event]) (int, error) {
			time.Sleep(100 * time.Millisecond)
			rows[0].Value = event{At: 1}
			return 1, nil
		},
	} {
		inBubble(t, name, func(t *testing.T) {
			var mu sync.Mutex
			reads := map[string]int{}
			from := stream{grid(partitions, 0, nil), func(ctx context.Context, partition string, rows []local.Row[event]) (int, error) {
				mu.Lock()
				reads[partition]++
				n := reads[partition]
				mu.Unlock()
				if n > 1 {
					return then(ctx, n, rows)
				}
				rows[0].Value = event{At: 2}
				return 1, nil
			}}
			cfg, _ := timeConfig(t)
			to := newSink[string]()
			stopAfter(t, 10*time.Second, echoed(), cfg, local.From(in, from), local.To(out, to))
			if first := slices.DeleteFunc(to.rows(), func(row string) bool { return row != "2" }); len(first) != partitions {
				t.Errorf("%d of %d partitions were read", len(first), partitions)
			}
		})
	}
}

func TestManyLivePartitionsGoIdleAndWake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		topic, from, to := in, newWire(130), newSink[string]()
		topic.IdleAfter = 100 * time.Millisecond
		for _, partition := range from {
			partition <- event{At: 100}
		}
		cfg, _ := timeConfig(t)
		app, stop := launch(t, perSecond(topic), cfg, local.From(topic, from), local.To(out, to))
		from["129"] <- event{At: 1500}
		expectWritten(t, app, 50*time.Millisecond, 0)
		expectWritten(t, app, 100*time.Millisecond, 1)
		from["7"] <- event{At: 2500}
		expectWritten(t, app, 50*time.Millisecond, 2)
		stopCleanly(t, stop)
		expectRows(t, to, []string{"0@0=130", "0@1000=1"})
	})
}

func TestBadRowIsBlamedOnItsOwnPartitionWhenIDsCollide(t *testing.T) {
	// These two names have the same CRC-32.
	names := []string{"plumless", "buckeroo"}
	for _, bad := range names {
		from := &source[event]{rows: map[string][]local.Row[event]{names[0]: nil, names[1]: nil}}
		from.rows[bad] = []local.Row[event]{{Err: errInjected}}
		_, err := run(t.Context(), echoed(), config(t), local.From(in, from), local.To(out, newSink[string]()))
		expectError(t, err, bad)
	}
}
