package local_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/local"
)

// The results are of all sizes about that of FlatMap's buffer, and share one slice.
func TestFlatMapKeepsEachElementWithItsRecord(t *testing.T) {
	t.Parallel()
	const records = 300
	topology, to := millrace.NewTopology(), newSink[string]()
	topology.SkipFailures()
	var reused []int64
	spread := millrace.FlatMap(millrace.Read(topology, in), func(_ int64, e event) []int64 {
		for reused = reused[:0]; len(reused) < int(e.At); {
			reused = append(reused, e.At)
		}
		if e.At%7 == 3 {
			panic("poison")
		}
		return reused
	})
	millrace.Map(spread, func(k, v int64) string { return fmt.Sprint(k, " ", v) }).Write(out)
	stats := finish(t, topology, config(t), local.From(in, sourceOf(1, events(records, 5)...)), local.To(out, to))

	var want []string
	for i := range records {
		if i%7 != 3 {
			want = append(want, slices.Repeat([]string{fmt.Sprint(i%5, " ", i)}, i)...)
		}
	}
	if got := to.rows(); !slices.Equal(got, want) || stats.Failed != 43 {
		t.Errorf("%d rows and %d failures, want %d in order and 43", len(got), stats.Failed, len(want))
	}
}

// Rows of this size are passed on one at a time, all from the same place.
func TestEachLargeUpdateInABatchHasItsOwnOldRow(t *testing.T) {
	t.Parallel()
	type large [600]int64
	topology, to := millrace.NewTopology(), newSink[int64]()
	sums := millrace.Aggregate(millrace.Read(topology, in), millrace.Store[int64, large]{Name: "sums"}, func(_ int64, sum large, e event) large {
		sum[0] += e.N
		return sum
	})
	olds := millrace.Map(millrace.Changes(sums), func(_ int64, c millrace.Change[large]) int64 { return c.Old.Value[0] })
	olds.Write(numbers)
	finish(t, topology, config(t), local.From(in, sourceOf(1, events(5, 1)...)), local.To(numbers, to))
	if got := to.rows(); !slices.Equal(got, []int64{0, 1, 2, 3, 4}) {
		t.Errorf("the old sums are %v", got)
	}
}
