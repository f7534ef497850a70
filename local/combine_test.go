package local_test

import (
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/local"
)

// A summing is a job that adds up N in windows of a second. A negative N fails.
type summing struct {
	*millrace.Topology
	merges atomic.Int64
	late   millrace.Stream[int64, event]
}

const summingDelay = 20

func newSumming(advance int64) *summing {
	s := &summing{Topology: millrace.NewTopology()}
	topic := in
	topic.Watermark = millrace.MaxDelay(summingDelay * time.Millisecond)
	store := millrace.WindowStore[int64, int64]{Name: "sums", Merge: func(_, a, b int64) int64 {
		s.merges.Add(1)
		return a + b
	}}
	sums, late := millrace.AggregateWindows(millrace.Read(s.Topology, topic),
		millrace.Hopping{Size: time.Second, Advance: time.Duration(advance) * time.Millisecond}, store,
		func(_, sum int64, e event) int64 {
			if e.N < 0 {
				panic("poison")
			}
			return sum + e.N
		})
	text := millrace.Map(sums.Updates(), func(w millrace.Windowed[int64], n int64) string {
		return fmt.Sprint(w.Key, "@", w.End.UnixMilli(), "=", n)
	})
	millrace.Rekey(text, func(w millrace.Windowed[int64], _ string) int64 { return w.Key }).Write(out)
	s.late = late
	s.SkipFailures()
	return s
}

// skewed has stretches with a hot key and stretches without, and some events
// that are late or fail.
func skewed(seed uint64) (all []event) {
	random := rand.New(rand.NewPCG(seed, 0))
	for i := range int64(120_000) {
		e := event{Key: random.Int64N(3000), At: 2000 + i/20 - random.Int64N(summingDelay), N: 1 + random.Int64N(9)}
		if i/15_000%4 != 1 && random.IntN(3) > 0 {
			e.Key %= 2
		}
		switch random.IntN(4000) {
		case 0:
			e.N = -1
		case 1, 2:
			e.At -= random.Int64N(1500)
		}
		all = append(all, e)
	}
	return all
}

func summed(from *source[event], advance int64) (rows []string, late, failed int64) {
	sums := map[[2]int64]int64{}
	for _, partition := range from.rows {
		var watermark int64
		for _, row := range partition {
			e, last := row.Value, row.Value.At/advance*advance+1000
			switch {
			case last <= watermark:
				late++
			case e.N < 0:
				failed++
			}
			for end := last; e.N > 0 && end > max(e.At, watermark); end -= advance {
				sums[[2]int64{e.Key, end}] += e.N
			}
			watermark = max(watermark, e.At-summingDelay)
		}
	}
	for cell, sum := range sums {
		rows = append(rows, fmt.Sprint(cell[0], "@", cell[1], "=", sum))
	}
	return rows, late, failed
}

func TestCombiningChangesNoResult(t *testing.T) {
	t.Parallel()
	for seed, advance := range []int64{1000, 250} {
		s, from, to := newSumming(advance), sourceOf(2, skewed(uint64(seed))...), newSink[string]()
		cfg := config(t)
		from.batch, cfg.CheckpointEvery = 300, 20*time.Millisecond
		stats := finish(t, s.Topology, cfg, local.From(in, from), local.To(out, to))
		want, late, failed := summed(from, advance)
		expectRows(t, to, want)
		if stats.Late != late || stats.Failed != failed || late == 0 || failed == 0 || s.merges.Load() == 0 {
			t.Errorf("every %d ms: %+v after %d merges, want %d late and %d failed", advance, stats.Counts, s.merges.Load(), late, failed)
		}
	}
}

// What a window fires reaches the next combiner in an advance, and not in a batch.
// The budget is small enough that the first window's keys are read back from disk.
func TestCombiningWhatAWindowFiresLosesNothingToStopsAndFailures(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const keys, records = 700, 6000
		var merges atomic.Int64
		topology, cfg, to := millrace.NewTopology(), config(t), newSink[string]()
		counts, _ := millrace.CountWindows(millrace.Read(topology, in), millrace.Tumbling{Size: time.Second}, millrace.WindowStore[int64, int64]{Name: "counts"})
		partial := millrace.Map(counts.Updates(), func(_ millrace.Windowed[int64], n int64) event { return event{N: n} })
		totals, _ := millrace.AggregateWindows(millrace.Rekey(partial, func(w millrace.Windowed[int64], _ event) int64 { return w.Key % 2 }),
			millrace.Tumbling{Size: 2 * time.Second},
			millrace.WindowStore[int64, int64]{Name: "totals", Merge: func(_, a, b int64) int64 { merges.Add(1); return a + b }},
			func(_, sum int64, e event) int64 { return sum + e.N })
		text := millrace.Map(totals.Updates(), func(w millrace.Windowed[int64], n int64) string {
			return fmt.Sprint(w.Key, "@", w.Start.UnixMilli(), "=", n)
		})
		millrace.Rekey(text, func(w millrace.Windowed[int64], _ string) int64 { return w.Key }).Write(out)

		from := sourceOf(1, events(records, keys)...)
		from.batch, from.pace = 300, time.Second
		cfg.Partitions, cfg.Backend, cfg.MemoryBytes, cfg.CheckpointEvery = 2, millrace.LSM, 16<<10, 4*time.Second
		bindings := []local.Binding{local.From(in, from), local.To(out, to)}
		stopAfter(t, 7500*time.Millisecond, topology, cfg, bindings...)
		from.hook = nth("Read", 6, inject)
		_, err := run(t.Context(), topology, cfg, bindings...)
		expectError(t, err, "injected")
		stats := finish(t, topology, cfg, bindings...)
		expectRows(t, to, []string{"0@0=1000", "1@0=1000", "0@2000=1000", "1@2000=1000", "0@4000=1000", "1@4000=1000"})
		if stats.Late != 0 || merges.Load() == 0 {
			t.Errorf("%d records are late, after %d merges", stats.Late, merges.Load())
		}
	})
}

// A partition that is new to a job starts behind the windows.
func TestRecordsThatAWindowClosedOnAreAllAccountedFor(t *testing.T) {
	t.Parallel()
	const behind = 3000
	for _, read := range []bool{false, true} {
		inBubble(t, fmt.Sprint("read=", read), func(t *testing.T) {
			s, cfg, to, refused := newSumming(1000), config(t), newSink[string](), newSink[int64]()
			from := sourceOf(1, event{At: 9000, N: 1})
			bindings := []local.Binding{local.From(in, from), local.To(out, to)}
			if read {
				millrace.Map(s.late, func(_ int64, e event) int64 { return e.N }).Write(numbers)
				bindings = append(bindings, local.To(numbers, refused))
			}
			from.live = true
			stopAfter(t, time.Minute, s.Topology, cfg, bindings...)

			from.rows["1"], from.live, from.batch = sourceOf(1, events(behind, 2)...).rows["0"], false, 100
			stats := finish(t, s.Topology, cfg, bindings...)
			expectRows(t, to, []string{"0@10000=1"})
			if stats.Late != behind || read && len(refused.rows()) != behind {
				t.Errorf("%d are counted as late and %d were read, of %d", stats.Late, len(refused.rows()), behind)
			}
		})
	}
}

func TestAHotKeyIsMergedInBatches(t *testing.T) {
	t.Parallel()
	const records, batch = 900, 100
	inBubble(t, "paced", func(t *testing.T) {
		s, from, to := newSumming(1000), sourceOf(1, events(records, 1)...), newSink[string]()
		from.batch, from.pace = batch, time.Millisecond
		finish(t, s.Topology, config(t), local.From(in, from), local.To(out, to))
		expectRows(t, to, []string{"0@1000=900"})
		// The first batch only shows that there are enough records to try.
		if merges := s.merges.Load(); merges != records/batch-1 {
			t.Errorf("%d merges for %d batches", merges, records/batch)
		}
	})
}

// Operators that take whole batches guard them as one, and must still fail only
// the records whose calls do.
func TestEachFailureInABatchIsItsOwn(t *testing.T) {
	t.Parallel()
	poisoned := func(e event, at int64) {
		if e.At%10 == at {
			panic("poison")
		}
	}
	topology, sums, letters := millrace.NewTopology(), newSink[int64](), newSink[millrace.DeadLetter]()
	topology.DeadLetterTo(dead)
	mapped := millrace.Map(millrace.Read(topology, in), func(_ int64, e event) event { poisoned(e, 3); return e })
	millrace.Aggregate(mapped, millrace.Store[int64, int64]{Name: "sums"},
		func(_, sum int64, e event) int64 { poisoned(e, 9); return sum + e.N }).Write(numbers)
	from := sourceOf(1, events(3000, 1)...).withRaw()
	finish(t, topology, config(t), local.From(in, from), local.To(numbers, sums), local.To(dead, letters))

	if got := sums.rows(); len(got) != 2400 || got[len(got)-1] != 2400 || len(letters.rows()) != 600 {
		t.Fatalf("%d sums and %d dead letters", len(got), len(letters.rows()))
	}
	for _, letter := range letters.rows() {
		want := from.rows["0"][letter.Offset].Raw
		if letter.Offset%10 != 3 {
			want = fmt.Sprintf(`{"Key":0,"At":%d,"N":1}`, letter.Offset/10*10+9)
		}
		if string(letter.Value) != want {
			t.Fatalf("the dead letter of offset %d has %q, want %q", letter.Offset, letter.Value, want)
		}
	}
}
