package apitest_test

import (
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
)

type numberProcessor = *millrace.Processor[int64]

var shortLived = millrace.State[int64]{Name: "s", TTL: time.Second}

// processorUses each use one kind of state, and return what a record does.
var processorUses = map[string]func(numberProcessor) func(c millrace.Context, k, v int64){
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
	"list-read": func(p numberProcessor) func(millrace.Context, int64, int64) {
		s := millrace.UseListState(p, millrace.State[int64]{Name: "s"})
		return func(c millrace.Context, _, v int64) {
			for earlier := range s.All(c) {
				v += earlier
			}
			s.Clear(c)
			s.Append(c, v)
		}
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

func processorLoads() map[string]load {
	loads := map[string]load{}
	for name, use := range processorUses {
		loads[name] = func(t *millrace.Topology) {
			p := millrace.NewProcessor[int64](t)
			do := use(p)
			for _, in := range []string{"l", "r"} {
				millrace.OnRecord(p, readNumbers(t, in), func(c millrace.Context, k, v int64) error {
					do(c, k, v)
					return nil
				})
			}
		}
	}
	return loads
}

func TestExpiringStateIsNoLargerAfterTenTimesTheInput(t *testing.T) {
	for _, name := range []string{"value-ttl", "list-ttl", "map-ttl", "windows", "timers"} {
		expectBounded(t, name, processorLoads()[name], 250)
		expectBounded(t, name, processorLoads()[name], neverAgain)
	}
}

func TestProcessorAllocatesNothingForARecord(t *testing.T) {
	for _, name := range []string{"store", "reducing", "list-read", "timers"} {
		expectFewAllocations(t, name, processorLoads()[name], 250, rigBatch/50)
	}
}

func BenchmarkProcessor(b *testing.B) { benchmarkLoads(b, processorLoads(), 250) }
