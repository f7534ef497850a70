package apitest_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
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
		"sliding-merged":    windowLoad(sliding, addNumbers),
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

func TestMergedSlidingWindowsDoNoMoreWorkAsTheyHoldMore(t *testing.T) {
	const batches = 10
	for _, difference := range []int{10, 2000} {
		calls := 0
		counted := func(_, a, b int64) int64 {
			calls++
			return a + b
		}
		newRig(t, func(t *millrace.Topology) {
			store := millrace.WindowStore[int64, int64]{Name: "sums", Merge: counted}
			millrace.ReduceWindows(readNumbers(t, "l").Merge(readNumbers(t, "r")), millrace.Sliding{Difference: ms(difference)}, store, counted)
		}).send(batches, 1)
		if each := float64(calls) / (batches * rigBatch); each < 1 || each > 3 {
			t.Errorf("windows of %d ms take %.1f calls for each record", difference, each)
		}
	}
}

// Without a Merge, the rows are those that the first release kept for any sliding windows.
func TestSlidingWindowsGoOnFromRowsThatWereNotSliced(t *testing.T) {
	build := func(merge func(k, a, b string) string) *millrace.Topology {
		topology, store := millrace.NewTopology(), millrace.WindowStore[string, string]{Name: "s", Merge: merge}
		results, _ := millrace.ReduceWindows(millrace.Read(topology, ordered("in")), millrace.Sliding{Difference: ms(10)}, store, concatenate)
		millrace.Rekey(results.Updates(), func(w window, _ string) string { return keyText(w) }).Write(out)
		return topology
	}
	d := &driver{Driver: millracetest.New(t, build(nil), millracetest.Config{})}
	d.send("in", "k=a@10 k=b@14 k=c@18")
	d.Upgrade(build(concatenate))
	d.send("in", "k=d@18 k=e@22 k=f@27")
	d.Finish()
	d.expect(t, `k[0,10)=a@10 k[4,14)=ab@14 k[8,18)=abcd@18 k[11,21)=bcd@21 k[12,22)=bcde@22 k[15,25)=cde@25
		k[17,27)=cdef@27 k[19,29)=ef@29 k[23,33)=f@33`)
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
