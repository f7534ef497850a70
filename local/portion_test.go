package local_test

import (
	"testing"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/local"
)

func TestFewValuesThatMayBeLargeAreMadeAtOnce(t *testing.T) {
	t.Parallel()
	t.Run("strings", func(t *testing.T) {
		expectMadeAtOnce(t, 64, func(n int) string { return string(rune(n)) }, func(s string) int { return int([]rune(s)[0]) })
	})
	t.Run("arrays", func(t *testing.T) {
		expectMadeAtOnce(t, 1, func(n int) [1000]int { return [1000]int{999: n} }, func(a [1000]int) int { return a[999] })
	})
}

// expectMadeAtOnce numbers the values that each kind of operator makes. It checks that all
// come out in order, and how many wait for the next operator.
func expectMadeAtOnce[V any](t *testing.T, limit int, value func(int) V, number func(V) int) {
	type (
		input  = millrace.Stream[int64, event]
		output = millrace.Stream[int64, V]
	)
	for name, operator := range map[string]func(input, func(int64, event) V) output{
		"Map": func(s input, f func(int64, event) V) output { return millrace.Map(s, f) },
		"FlatMap": func(s input, f func(int64, event) V) output {
			return millrace.FlatMap(s, func(k int64, e event) []V { return []V{f(k, e)} })
		},
		"Aggregate": func(s input, f func(int64, event) V) output {
			return millrace.Aggregate(s, millrace.Store[int64, V]{Name: "last", NoCache: true}, func(k int64, _ V, e event) V { return f(k, e) }).Updates()
		},
	} {
		t.Run(name, func(t *testing.T) {
			const records = 1500
			var made, used, misplaced, most int
			topology := millrace.NewTopology()
			operator(millrace.Read(topology, in), func(int64, event) V {
				made++
				most = max(most, made-used)
				return value(made)
			}).Peek(func(_ int64, v V) {
				if used++; number(v) != used {
					misplaced++
				}
			})
			cfg := config(t)
			cfg.Partitions = 1
			finish(t, topology, cfg, local.From(in, local.SliceSource(events(records, 7))))
			if used != records || misplaced > 0 || most > limit {
				t.Errorf("%d of %d values came out, %d of them out of place, and %d were in memory at once", used, records, misplaced, most)
			}
		})
	}
}
