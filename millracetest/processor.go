package millracetest

import (
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/op"
	"github.com/millrace-streams/millrace/internal/task"
)

// Timers returns the times of each key's pending timers of a name, earliest first.
func Timers[K comparable](d *Driver, name string) map[K][]time.Time {
	d.tb.Helper()
	timers := map[K][]time.Time{}
	inspect(d, name, func(t *op.Timers[K]) {
		t.Each(func(k K, at int64) { timers[k] = append(timers[k], task.UTC(at)) })
	})
	return timers
}

// States is like [Rows] for keyed state: each key's list, or its one value or
// accumulator. It includes what has expired but is not deleted yet. For split
// and union state, K is struct{} and the partitions' lists follow each other.
func States[K comparable, V any](d *Driver, s millrace.State[V]) map[K][]V {
	d.tb.Helper()
	values := map[K][]V{}
	inspect(d, s.Name, func(each *op.KeyedValues[K, V]) {
		(*each)(func(k K, v V) { values[k] = append(values[k], v) })
	})
	return values
}

// MapStates is like [States] for each key's map from E to V.
func MapStates[K, E comparable, V any](d *Driver, s millrace.State[V]) map[K]map[E]V {
	d.tb.Helper()
	maps := map[K]map[E]V{}
	inspect(d, s.Name, func(each *op.KeyedEntries[K, E, V]) {
		(*each)(func(k K, entry E, v V) {
			if maps[k] == nil {
				maps[k] = map[E]V{}
			}
			maps[k][entry] = v
		})
	})
	return maps
}
