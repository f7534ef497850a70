package apitest_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
)

type numberWindows = millrace.Table[millrace.Windowed[int64], int64]

func sumWindows(s numberStream, name string, windows millrace.Windows, merge func(k, a, b int64) int64, options ...millrace.WindowOption) numberWindows {
	results, _ := millrace.ReduceWindows(s, windows, millrace.WindowStore[int64, int64]{Name: name, Merge: merge}, addNumbers, options...)
	results.Updates()
	return results
}

func windowLoad(windows millrace.Windows, merge func(k, a, b int64) int64, options ...millrace.WindowOption) load {
	return func(t *millrace.Topology) {
		sumWindows(readNumbers(t, "l").Merge(readNumbers(t, "r")), "sums", windows, merge, options...)
	}
}

func windowLoads() map[string]load {
	tumbling, hopping := millrace.Tumbling{Size: time.Second}, millrace.Hopping{Size: time.Second, Advance: ms(250)}
	sliding, sessions := millrace.Sliding{Difference: time.Second}, millrace.Sessions{Gap: time.Second}
	triggers := windowOptions(millrace.FireEarly(millrace.Trigger{Count: 3, Delay: time.Hour}), millrace.AllowedLateness(time.Second), millrace.Retracting())
	return map[string]load{
		"tumbling":          windowLoad(tumbling, nil),
		"tumbling-updates":  windowLoad(tumbling, nil, millrace.EveryUpdate()),
		"tumbling-triggers": windowLoad(tumbling, nil, triggers...),
		"hopping":           windowLoad(hopping, nil),
		"hopping-merged":    windowLoad(hopping, addNumbers),
		"sliding":           windowLoad(sliding, nil),
		"sliding-triggers":  windowLoad(sliding, nil, triggers...),
		"sessions":          windowLoad(sessions, nil),
		"sessions-triggers": windowLoad(sessions, nil, triggers...),
		"batches":           windowLoad(millrace.Batches{Size: 2}, nil),
		"joined": func(t *millrace.Topology) {
			l, r := sumWindows(readNumbers(t, "l"), "l", tumbling, nil, millrace.EveryUpdate()), sumWindows(readNumbers(t, "r"), "r", tumbling, nil)
			millrace.SuppressUntilClose(millrace.JoinTables(l, r, func(_ millrace.Windowed[int64], a, b int64) int64 { return a + b }))
		},
	}
}

func TestWindowStateIsNoLargerAfterTenTimesTheInput(t *testing.T) {
	for name, build := range windowLoads() {
		expectBounded(t, name, build, 250)
		expectBounded(t, name, build, neverAgain)
	}
}

func TestWindowsAllocateNothingForARecord(t *testing.T) {
	for _, name := range []string{"tumbling", "tumbling-updates", "hopping", "sessions", "batches"} {
		expectFewAllocations(t, name, windowLoads()[name], 10, rigBatch/20)
	}
}

func TestMergedHoppingWindowsDoNoMoreWorkAsTheyOverlapMore(t *testing.T) {
	merges := func(overlap int) (n int) {
		counted := func(_, a, b int64) int64 {
			n++
			return a + b
		}
		newRig(t, windowLoad(millrace.Hopping{Size: ms(50 * overlap), Advance: ms(50)}, counted)).send(100, 10)
		return n
	}
	if few, many := merges(10), merges(200); few == 0 || many > few*5/4 {
		t.Errorf("Merge was called %d times for an overlap of 10, and %d times for 200", few, many)
	}
}

// BenchmarkWindows has 20 keys, each with 100 records a second.
func BenchmarkWindows(b *testing.B) { benchmarkLoads(b, windowLoads(), 20) }

// BenchmarkHoppingOverlap has the same input, and windows that start each second.
func BenchmarkHoppingOverlap(b *testing.B) {
	for _, overlap := range []int{2, 10, 100, 1000} {
		windows := millrace.Hopping{Size: time.Duration(overlap) * time.Second, Advance: time.Second}
		b.Run(fmt.Sprint("merged/", overlap), func(b *testing.B) { benchmarkLoad(b, windowLoad(windows, addNumbers), 20) })
		b.Run(fmt.Sprint("unmerged/", overlap), func(b *testing.B) { benchmarkLoad(b, windowLoad(windows, nil), 20) })
	}
}
