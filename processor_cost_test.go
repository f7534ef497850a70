package millrace_test

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
)

type numberProcessor = *millrace.Processor[int64]

var shortLived = millrace.State[int64]{Name: "s", TTL: time.Second}

// processorLoads each use one kind of state, and return what a record does.
var processorLoads = map[string]func(numberProcessor) func(c millrace.Context, k, v int64){
	"store": func(p numberProcessor) func(millrace.Context, int64, int64) {
		s, sums := millrace.UseStore(p, millrace.Store[int64, int64]{Name: "s"}), millrace.NewKeyedOutput[int64](p)
		return func(c millrace.Context, k, v int64) {
			sum := s.Get(c, k).Or(0) + v
			s.Put(c, k, sum)
			sums.Emit(c.WithTime(c.Time()), k, sum)
		}
	},
	"reducing": func(p numberProcessor) func(millrace.Context, int64, int64) {
		s := millrace.UseReducingState(p, millrace.State[int64]{Name: "s"}, addNumbers)
		return func(c millrace.Context, _, v int64) { s.Add(c, v) }
	},
	"value-ttl": func(p numberProcessor) func(millrace.Context, int64, int64) {
		s := millrace.UseValueState(p, shortLived)
		return func(c millrace.Context, _, v int64) { s.Set(c, s.Get(c).Or(0)+v) }
	},
	"list-ttl": func(p numberProcessor) func(millrace.Context, int64, int64) {
		s := millrace.UseListState(p, shortLived)
		return func(c millrace.Context, _, v int64) { s.Append(c, v) }
	},
	"map-ttl": func(p numberProcessor) func(millrace.Context, int64, int64) {
		s := millrace.UseMapState[int64](p, shortLived)
		return func(c millrace.Context, _, v int64) { s.Put(c, v, v) }
	},
	"windows": func(p numberProcessor) func(millrace.Context, int64, int64) {
		s := millrace.UseWindowStore(p, millrace.WindowStore[int64, int64]{Name: "s", Retention: time.Second})
		return func(c millrace.Context, k, v int64) {
			s.Put(c, millrace.Windowed[int64]{Key: k, Start: c.Time(), End: c.Time()}, v)
		}
	},
	"timers": func(p numberProcessor) func(millrace.Context, int64, int64) {
		timers := millrace.UseTimers(p, "timers", millrace.EventTime)
		timers.OnFire(func(millrace.Context, int64, time.Time) error { return nil })
		return func(c millrace.Context, _, _ int64) { timers.Set(c, c.Time().Add(time.Second)) }
	},
}

func newProcessorRig(tb testing.TB, load string) *joinRig {
	tb.Helper()
	return newRig(tb, func(t *millrace.Topology) {
		p := millrace.NewProcessor[int64](t)
		do := processorLoads[load](p)
		for _, name := range []string{"l", "r"} {
			millrace.OnRecord(p, readNumbers(t, name), func(c millrace.Context, k, v int64) error {
				do(c, k, v)
				return nil
			})
		}
	})
}

func TestExpiringStateIsNoLargerAfterTenTimesTheInput(t *testing.T) {
	for _, load := range []string{"value-ttl", "list-ttl", "map-ttl", "windows", "timers"} {
		for _, keys := range []int64{250, 1 << 40} {
			newProcessorRig(t, load).expectBounded(load, keys)
		}
	}
}

func TestProcessorAllocatesNothingForARecord(t *testing.T) {
	for _, load := range []string{"store", "reducing", "timers"} {
		r := newProcessorRig(t, load)
		r.send(5, 250)
		if allocs := testing.AllocsPerRun(10, func() { r.send(1, 250) }); allocs > joinBatch/50 {
			t.Errorf("%s allocates %v times for %d records", load, allocs, joinBatch)
		}
	}
}

func BenchmarkProcessor(b *testing.B) {
	for _, load := range slices.Sorted(maps.Keys(processorLoads)) {
		b.Run(load, func(b *testing.B) {
			r := newProcessorRig(b, load)
			for b.Loop() {
				r.send(1, 250)
			}
			b.ReportMetric(float64(b.N*joinBatch)/b.Elapsed().Seconds(), "records/s")
		})
	}
}
