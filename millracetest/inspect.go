package millracetest

import (
	"fmt"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/op"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// inspect calls read with each partition of the named store, whose type is S.
func inspect[S any](d *Driver, name string, read func(*S)) {
	d.tb.Helper()
	d.check(d.err)
	stage := d.plan.StageOf(name)
	if stage == nil {
		d.check(fmt.Errorf("millracetest: the topology has no store %q", name))
		return
	}
	for _, t := range d.job.Stages[stage.ID] {
		store := task.Store[*S](t.Task, name)
		if store == nil || *store == nil {
			d.check(fmt.Errorf("millracetest: store %q has another kind or other types in the topology; declare it once and use that", name))
			return
		}
		d.run(t, func() { read(*store) })
	}
}

// Rows returns what a store holds, with the updates that are still in the record
// cache. The values are the store's own: the next record may change them.
func Rows[K comparable, V any](d *Driver, store millrace.Store[K, V]) map[K]V {
	d.tb.Helper()
	rows := map[K]V{}
	inspect(d, store.Name, func(m *state.Map[K, V]) {
		for k, row := range m.All() {
			rows[k] = row.Value
		}
	})
	return rows
}

// Windows is like [Rows] for the windows that a store still holds.
func Windows[K comparable, V any](d *Driver, store millrace.WindowStore[K, V]) map[millrace.Windowed[K]]V {
	d.tb.Helper()
	rows := map[millrace.Windowed[K]]V{}
	inspect(d, store.Name, func(w *op.WindowRows[K, V]) {
		w.Each(func(k K, start, end int64, v V) {
			rows[millrace.Windowed[K]{Key: k, Start: task.UTC(start), End: task.UTC(end)}] = v
		})
	})
	return rows
}

// AsOf returns the value that a key had at a time. Before the store's history,
// it finds only a key's newest value.
func AsOf[K comparable, V any](d *Driver, store millrace.VersionedStore[K, V], key K, at time.Time) (v millrace.Optional[V]) {
	d.tb.Helper()
	inspect(d, store.Name, func(s *state.Versioned[K, V]) {
		if value, _, ok := s.AsOf(key, at.UnixMilli()); ok {
			v = millrace.Some(value)
		}
	})
	return v
}

// Versions returns the values of a key that are within the store's history,
// oldest first.
func Versions[K comparable, V any](d *Driver, store millrace.VersionedStore[K, V], key K) (versions []millrace.Version[V]) {
	d.tb.Helper()
	inspect(d, store.Name, func(s *state.Versioned[K, V]) {
		for v := range s.Versions(key, state.MinTime, state.End, false) {
			version := millrace.Version[V]{Value: v.Value, ValidFrom: task.UTC(v.From)}
			if v.To != state.End {
				version.ValidTo = millrace.Some(task.UTC(v.To))
			}
			versions = append(versions, version)
		}
	})
	return versions
}
