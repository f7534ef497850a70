package millracetest

import (
	"reflect"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/op/process"
	"github.com/millrace-streams/millrace/internal/task"
)

// eachItem visits a processor's state of a kind. A type that the kind does not have is nil.
func (d *Driver) eachItem(name string, kind process.ContentKind, key, entry, value reflect.Type, visit func(process.Item)) {
	d.tb.Helper()
	inspect(d, name, func(c *process.Contents) bool {
		return c.Kind == kind && c.Key.Go == key && (entry == nil || c.Entry.Go == entry) && (value == nil || c.Value.Go == value)
	}, func(c *process.Contents) { c.Each(visit) })
}

// Timers returns the times of each key's pending timers of a name, earliest first.
func Timers[K comparable](d *Driver, name string) map[K][]time.Time {
	d.tb.Helper()
	timers := map[K][]time.Time{}
	d.eachItem(name, process.OfTimers, reflect.TypeFor[K](), nil, nil, func(item process.Item) {
		k := *(*K)(item.Key)
		timers[k] = append(timers[k], task.UTC(item.Time))
	})
	return timers
}

// States is like [Rows] for keyed state: each key's list, or its one value or
// accumulator. It includes what has expired but is not deleted yet. For split
// and union state, K is struct{} and the partitions' lists follow each other.
func States[K comparable, V any](d *Driver, s millrace.State[V]) map[K][]V {
	d.tb.Helper()
	values := map[K][]V{}
	d.eachItem(s.Name, process.OfValues, reflect.TypeFor[K](), nil, reflect.TypeFor[V](), func(item process.Item) {
		k := *(*K)(item.Key)
		values[k] = append(values[k], *(*V)(item.Value))
	})
	return values
}

// MapStates is like [States] for each key's map from E to V.
func MapStates[K, E comparable, V any](d *Driver, s millrace.State[V]) map[K]map[E]V {
	d.tb.Helper()
	maps := map[K]map[E]V{}
	d.eachItem(s.Name, process.OfEntries, reflect.TypeFor[K](), reflect.TypeFor[E](), reflect.TypeFor[V](), func(item process.Item) {
		k := *(*K)(item.Key)
		if maps[k] == nil {
			maps[k] = map[E]V{}
		}
		maps[k][*(*E)(item.Entry)] = *(*V)(item.Value)
	})
	return maps
}
