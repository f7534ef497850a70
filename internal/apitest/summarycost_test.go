package apitest_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/sketch"
)

func summaryLoad[R any](windows millrace.Windows, with millrace.Aggregator[int64, R], options ...millrace.WindowOption) load {
	return func(t *millrace.Topology) {
		results, _ := millrace.SummarizeWindows(readNumbers(t, "l").Merge(readNumbers(t, "r")), windows, millrace.WindowStore[int64, R]{Name: "s"}, with, options...)
		results.Updates()
	}
}

func fixedGap(gap int) millrace.DynamicSessions[int64] {
	return millrace.DynamicSessions[int64]{MaxGap: ms(gap), Gap: func(int64) time.Duration { return ms(gap) }}
}

func TestMembersGoWithTheirWindows(t *testing.T) {
	distinct := millrace.CountDistinct(itself)
	for name, windows := range map[string]millrace.Windows{
		"tumbling": millrace.Tumbling{Size: time.Second}, "hopping": millrace.Hopping{Size: time.Second, Advance: ms(500)},
		"cumulating": cumulatingEvery(250, 1000), "sliding": millrace.Sliding{Difference: ms(100)},
		"sessions": millrace.Sessions{Gap: ms(100)}, "dynamic sessions": fixedGap(100), "batches": millrace.Batches{Size: 2},
	} {
		r := newRig(t, summaryLoad(windows, distinct))
		r.send(4, 250)
		first := r.rows()
		if r.send(20, 250); r.rows() > first {
			t.Errorf("%s had %d rows, and then %d", name, first, r.rows())
		}
	}
}

// hotLoads give one key members that are all different, and that stay.
func hotLoads() map[string]load {
	distinct := millrace.CountDistinct(itself)
	return map[string]load{
		"distinct": func(t *millrace.Topology) {
			millrace.Summarize(readNumbers(t, "l").Merge(readNumbers(t, "r")), millrace.Store[int64, int64]{Name: "s"}, distinct).Updates()
		},
		"retracting-min": func(t *millrace.Topology) {
			// Each row is written twice, and so takes back what is mostly the minimum.
			byValue := millrace.Rekey(readNumbers(t, "l").Merge(readNumbers(t, "r")), func(_, v int64) int64 { return -v })
			groups := millrace.GroupBy(millrace.ToTable(byValue, millrace.Store[int64, int64]{Name: "rows"}), func(k, _ int64) (int64, int64) { return 0, k })
			millrace.SummarizeGroups(groups, millrace.Store[int64, int64]{Name: "s"}, millrace.Min(itself)).Updates()
		},
		"distinct-months":           summaryLoad(millrace.Months{}, distinct),
		"distinct-cumulating":       summaryLoad(cumulatingEvery(1000, 1e9), distinct),
		"distinct-sessions":         summaryLoad(millrace.Sessions{Gap: time.Hour}, distinct),
		"distinct-dynamic-sessions": summaryLoad(fixedGap(1000), distinct),
	}
}

// What is written to the disk is a measure of work that a growing value would make quadratic.
func TestAHotKeysMembersAreRowsWithinTheBudget(t *testing.T) {
	const budget = 256 << 10
	for name, build := range hotLoads() {
		r := newRigWith(t, job.Settings{Backend: millrace.LSM, MemoryBytes: budget, StateDir: t.TempDir()}, build)
		writes := func(batches int) (n int64) {
			r.send(batches, 1)
			for _, task := range r.job.Tasks() {
				task.State.Commit()
				for _, u := range task.State.Usage() {
					n += u.Writes
				}
			}
			return n
		}
		if few, many := writes(3), writes(27); few < 1500 || many > 12*few || r.rows() > 15000/2 {
			t.Errorf("%s: 1500 members take %d writes, and 15000 take %d and leave %d rows in memory", name, few, many, r.rows())
		}
	}
}

func TestMembersAreDroppedAcrossYieldsAndRestarts(t *testing.T) {
	for name, windows := range map[string]millrace.Windows{
		"months": millrace.Months{Offset: ms(1200)}, "cumulating": cumulatingEvery(5, 30), "sliding": millrace.Sliding{Difference: ms(8)},
		"sessions": millrace.Sessions{Gap: ms(4)}, "dynamic sessions": millrace.DynamicSessions[string]{MaxGap: ms(9), Gap: func(v string) time.Duration { return ms(len(v)) }},
	} {
		for _, options := range [][]millrace.WindowOption{nil, {millrace.AllowedLateness(ms(6)), millrace.Discarding()}} {
			topology := millrace.NewTopology()
			results, _ := millrace.SummarizeWindows(millrace.Read(topology, delayed("in", 2)), windows, millrace.WindowStore[string, int64]{Name: "s"},
				millrace.CountDistinct(func(v string) byte { return v[len(v)-2] % 4 }), options...)
			millrace.Rekey(millrace.Map(results.Updates(), func(_ window, n int64) string { return fmt.Sprint(n) }), func(w window, _ string) string { return keyText(w) }).Write(out)
			var want pacedRun
			want.play(t, topology)
			due := &task.Pace{MaxBatch: 1}
			due.Set(task.Due)
			got := pacedRun{pace: due, restarts: rand.New(rand.NewPCG(5, 6)), onDisk: options != nil}
			if got.play(t, topology); !slices.Equal(got.output, want.output) || got.yields < 5 {
				t.Errorf("%s gives, with %d yields,\n%q\nand if it never stops\n%q", name, got.yields, got.output, want.output)
			}
			if left := len(got.rows[len(got.rows)-1]); left > 0 {
				t.Errorf("%s leaves %d rows", name, left)
			}
		}
	}
}

func TestSummariesAndCumulatingWindowsAreCombinedBeforeAShuffle(t *testing.T) {
	for _, windows := range []millrace.Windows{millrace.Tumbling{Size: ms(700)}, millrace.Hopping{Size: ms(900), Advance: ms(300)}, cumulatingEvery(300, 900)} {
		run := func(combining bool) (map[millrace.Windowed[int64]]figures, int) {
			results, merges := map[millrace.Windowed[int64]]figures{}, 0
			r := newRig(t, func(t *millrace.Topology) {
				summaries, late := millrace.SummarizeWindows(readNumbers(t, "l"), windows, millrace.WindowStore[int64, figures]{Name: "s"}, allFigures(false, true))
				summaries.Updates().Peek(func(w millrace.Windowed[int64], f figures) { results[w] = f })
				counted := millrace.WindowStore[int64, int64]{Name: "counted", Merge: func(_, a, b int64) int64 { merges++; return a + b }}
				_, alsoLate := millrace.ReduceWindows(readNumbers(t, "r"), windows, counted, addNumbers)
				if !combining {
					late.Merge(alsoLate).Peek(func(_, _ int64) {})
				}
			})
			r.send(10, 3)
			return results, merges
		}
		want, few := run(false)
		if got, more := run(true); !maps.Equal(got, want) || len(want) < 12 || more <= few {
			t.Errorf("%+v, with %d and %d merges:\n%v\nwant\n%v", windows, more, few, got, want)
		}
	}
}

// BenchmarkSummaries has the input of [BenchmarkWindows].
func BenchmarkSummaries(b *testing.B) {
	second, sum := millrace.Tumbling{Size: time.Second}, millrace.Sum(itself)
	benchmarkLoads(b, map[string]load{
		"sum":              summaryLoad(second, sum),
		"float-sum":        summaryLoad(second, millrace.Sum(func(v int64) float64 { return float64(v) / 10 })),
		"eight-combined":   summaryLoad(second, allFigures(false, true)),
		"distinct":         summaryLoad(second, millrace.CountDistinct(itself)),
		"sketch-distinct":  summaryLoad(millrace.Days{}, sketch.CountDistinct(itself)),
		"sketch-quantile":  summaryLoad(millrace.Days{}, sketch.Quantile(0.99, itself)),
		"months":           summaryLoad(millrace.Months{}, sum),
		"cumulating-10":    summaryLoad(cumulatingEvery(1000, 10*1000), sum),
		"cumulating-10000": summaryLoad(cumulatingEvery(1000, 10000*1000), sum),
		"dynamic-sessions": summaryLoad(fixedGap(1000), sum),
	}, 20)
}

// BenchmarkHotMembers has one key. An op is all its records, so the second of each pair should
// take about ten times as long as the first.
func BenchmarkHotMembers(b *testing.B) {
	loads := hotLoads()
	for _, name := range slices.Sorted(maps.Keys(loads)) {
		for _, batches := range []int{100, 1000} {
			b.Run(fmt.Sprint(name, "/", batches*rigBatch), func(b *testing.B) {
				for b.Loop() {
					newRig(b, loads[name]).send(batches, 1)
				}
			})
		}
	}
}
