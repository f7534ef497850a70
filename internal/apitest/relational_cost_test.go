package apitest_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/task"
)

// relationalHotLoads each give all their records to one key or group, with the time as the value and
// an id. They count the calls of their functions, and the rows that they read and write.
func relationalHotLoads(work *int) map[string]load {
	type (
		ranked = millrace.Ranked[int64]
		entry  = millrace.Entry[int64, int64]
	)
	one := func(_, _ int64) int64 { return 0 }
	counted := countingCodec{work}
	hot := func(t *millrace.Topology) numberStream { return millrace.Rekey(readNumbers(t, "l"), one) }
	rows := func(t *millrace.Topology, name string) millrace.Table[int64, int64] {
		return millrace.ReadTable(t, numberTopic(name), millrace.Store[int64, int64]{Name: name, Codec: counted})
	}
	rising := millrace.Descending(func(v int64) int64 { *work++; return v })
	deduplicate := func(how millrace.Deduplication) load {
		return func(t *millrace.Topology) {
			millrace.DeduplicateBy(hot(t), func(_, v int64) int64 { *work++; return v / 2 }, how)
		}
	}
	return map[string]load{
		"first": deduplicate(millrace.Deduplication{For: time.Hour, ByArrival: true}),
		"last":  deduplicate(millrace.Deduplication{For: time.Hour, KeepLast: true}),
		"rank": func(t *millrace.Topology) {
			millrace.Rank(hot(t), 10, rising, millrace.Store[ranked, int64]{Name: "top", Codec: counted})
		},
		"rank rows": func(t *millrace.Topology) {
			millrace.RankRows(rows(t, "l"), one, 10, rising, millrace.Store[ranked, entry]{Name: "top"})
		},
		"ttl": func(t *millrace.Topology) {
			millrace.Reduce(hot(t), millrace.Store[int64, int64]{Name: "sums", TTL: time.Millisecond}, func(_, a, b int64) int64 { *work++; return a + b })
		},
		"join on": func(t *millrace.Topology) {
			first := rows(t, "r").Filter(func(k, _ int64) bool { return k == 0 })
			millrace.OuterJoinTablesOn(rows(t, "l"), first, one, one, func(int64, millrace.Optional[int64], millrace.Optional[int64]) bool { *work++; return true })
		},
	}
}

type countingCodec struct{ calls *int }

func (c countingCodec) Append(dst []byte, v int64) ([]byte, error) {
	*c.calls++
	return new(readLog).Append(dst, v)
}

func (c countingCodec) Decode(data []byte) (int64, error) {
	*c.calls++
	return new(readLog).Decode(data)
}

func TestWorkOnAHotKeyGrowsWithItsRecords(t *testing.T) {
	t.Parallel()
	var work int
	for name, build := range relationalHotLoads(&work) {
		r := newRigWith(t, job.Settings{Backend: millrace.LSM, MemoryBytes: 1, StateDir: t.TempDir()}, build)
		var total [3]int
		for i, batches := range []int{2, 2, 18} { // The first two bring every store to the disk, and do not count.
			r.send(batches, neverAgain)
			total[i] = work
			for _, stage := range r.job.Tasks() {
				for _, usage := range stage.State.Usage() {
					total[i] += int(usage.Hits + usage.Misses + usage.Writes)
				}
			}
		}
		few, many := total[1]-total[0], total[2]-total[0]
		if t.Log(name, few, many); many > 12*few {
			t.Errorf("%s: ten times the records take %d steps, after %d", name, many, few)
		}
	}
}

// BenchmarkRelationalHotKey reports what ten times the records cost, as a multiple.
func BenchmarkRelationalHotKey(b *testing.B) {
	loads := relationalHotLoads(new(int))
	for _, name := range slices.Sorted(maps.Keys(loads)) {
		b.Run(name, func(b *testing.B) {
			var took [2]time.Duration
			for b.Loop() {
				for i, batches := range []int{200, 2000} {
					r, start := newRig(b, loads[name]), time.Now()
					r.send(batches, neverAgain)
					took[i] += time.Since(start)
				}
			}
			b.ReportMetric(float64(took[1])/float64(took[0]), "times")
		})
	}
}

func TestRelationalStateIsNoLargerAfterTenTimesTheInput(t *testing.T) {
	t.Parallel()
	expiring := func(t *millrace.Topology, name string) millrace.Table[int64, int64] {
		return millrace.ReadTable(t, numberTopic(name), millrace.Store[int64, int64]{Name: name, TTL: ms(100)})
	}
	half := func(k, _ int64) int64 { return k / 2 }
	highest := millrace.Descending(func(v int64) int64 { return v })
	for name, build := range map[string]load{
		"first": func(t *millrace.Topology) {
			millrace.Deduplicate(readNumbers(t, "l"), millrace.Deduplication{For: ms(100)})
		},
		"last": func(t *millrace.Topology) {
			millrace.Deduplicate(readNumbers(t, "l"), millrace.Deduplication{For: ms(100), KeepLast: true, ByArrival: true})
		},
		"count": func(t *millrace.Topology) {
			millrace.Count(readNumbers(t, "l"), millrace.Store[int64, int64]{Name: "counts", TTL: ms(1000)})
		},
		"joins and top": func(t *millrace.Topology) {
			left, right := expiring(t, "l"), expiring(t, "r")
			millrace.JoinTablesOn(left, right, half, half, addNumbers)
			millrace.AntiJoinTablesOn(left, right, half, half)
			millrace.TopRows(left, half, 1, highest, millrace.Store[millrace.Member[int64, int64], int64]{Name: "top"})
		},
		"windows": func(t *millrace.Topology) {
			counts, _ := millrace.CountWindows(readNumbers(t, "l"), millrace.Tumbling{Size: ms(100)}, millrace.WindowStore[int64, int64]{Name: "counts"}, millrace.EveryUpdate())
			millrace.RankWindowRows(counts, half, 1, highest)
		},
	} {
		r := newRig(t, build)
		r.send(3, neverAgain)
		first := r.rows()
		if r.send(30, neverAgain); r.rows() > first || first == 0 {
			t.Errorf("%s had %d rows, and then %d", name, first, r.rows())
		}
	}
}

func TestRelationalOperatorsGoOnAfterYieldsAndRestarts(t *testing.T) {
	t.Parallel()
	topology := millrace.NewTopology()
	in := millrace.Read(topology, delayed("in", 2))
	write := func(name string, s millrace.Stream[string, string]) { s.Write(topic{Name: name}) }
	first, _ := millrace.Deduplicate(in, millrace.Deduplication{For: ms(3), ByArrival: true}, millrace.Named("first"))
	last, _ := millrace.Deduplicate(in, millrace.Deduplication{For: ms(3), KeepLast: true, ByArrival: true}, millrace.Named("last"))
	write("first", first)
	write("last", last)
	totals := millrace.Reduce(in, millrace.Store[string, string]{Name: "totals", TTL: ms(3)}, plus)
	write("totals", millrace.Map(millrace.Changes(totals), func(_ string, c millrace.Change[string]) string { return c.New.Or("∅") }))
	windows, _ := millrace.ReduceWindows(in, millrace.Tumbling{Size: ms(10)}, millrace.WindowStore[string, string]{Name: "windows"}, plus, millrace.EveryUpdate())
	ranks := millrace.RankWindowRows(windows, func(_, _ string) string { return "" }, 2, byScore).Updates()
	write("ranks", millrace.Map(millrace.Rekey(ranks, func(k millrace.Ranked[millrace.Windowed[string]], _ textEntry) string { return fmt.Sprint(k) }),
		func(_ string, e textEntry) string { return e.Value }))

	var want pacedRun
	want.play(t, topology)
	due := &task.Pace{MaxBatch: 1}
	due.Set(task.Due)
	for _, got := range []*pacedRun{{pace: due, restarts: rand.New(rand.NewPCG(3, 4))}, {pace: due, restarts: rand.New(rand.NewPCG(5, 6)), onDisk: true}} {
		if got.play(t, topology); !slices.Equal(got.output, want.output) || got.yields < 50 {
			t.Errorf("after %d yields it gives\n%s\nand without any\n%s", got.yields, strings.Join(got.output, " "), strings.Join(want.output, " "))
		}
	}
}
