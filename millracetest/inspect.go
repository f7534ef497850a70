package millracetest

import (
	"cmp"
	"fmt"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/op/aggregator"
	"github.com/millrace-streams/millrace/internal/op/window"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// inspect calls read with each partition of the named store, which must be an S that fits.
func inspect[S any](d *Driver, name string, fits func(*S) bool, read func(*S)) {
	d.tb.Helper()
	d.check(d.err)
	stage := d.plan.StageOf(name)
	if stage == nil {
		d.check(fmt.Errorf("millracetest: the topology has no store %q", name))
		return
	}
	for _, t := range d.job.Stages[stage.ID] {
		store := task.Store[*S](t.Task, name)
		if store == nil || *store == nil || !fits(*store) {
			d.check(fmt.Errorf("millracetest: store %q has another kind or other types in the topology; declare it once and use that", name))
			return
		}
		d.run(t, func() { read(*store) })
	}
}

func (d *Driver) eachRow(name string, of graph.Types, visit func(k, v types.Ptr)) {
	d.tb.Helper()
	value, show := d.shown(name)
	inspect(d, name, func(m *state.Map) bool { return of.Are(m.Key, cmp.Or(value, m.Value)) }, func(m *state.Map) {
		for k, row := range m.All() {
			if v := show(row.Value); v != nil {
				visit(k, v)
			}
		}
	})
}

// shown returns what turns a store's values into those that it was declared with, and the type
// of those if it differs, as it does for ready aggregators.
func (d *Driver) shown(name string) (*types.Type, func(types.Ptr) types.Ptr) {
	d.tb.Helper()
	d.check(d.err)
	if stage := d.plan.StageOf(name); stage != nil {
		if plan := *aggregator.Of(d.job.Stages[stage.ID][0].Task, name); plan != nil {
			return plan.Result, plan.Inspect
		}
	}
	return nil, func(v types.Ptr) types.Ptr { return v }
}

func (d *Driver) eachWindow(name string, of graph.Types, visit func(k types.Ptr, start, end int64, v types.Ptr)) {
	d.tb.Helper()
	inspect(d, name, func(w *window.Rows) bool { return of.Are(w.Key, w.Value) }, func(w *window.Rows) { w.Each(visit) })
}

// inspectVersioned is no method, or Go would compile the store's generic parts in every
// package that uses a Driver.
func inspectVersioned(d *Driver, name string, of graph.Types, read func(s *state.Versioned, show func(types.Ptr) types.Ptr)) {
	d.tb.Helper()
	value, show := d.shown(name)
	inspect(d, name, func(s *state.Versioned) bool { return of.Are(s.Key, cmp.Or(value, s.Value)) }, func(s *state.Versioned) { read(s, show) })
}

func (d *Driver) asOf(name string, of graph.Types, k types.Ptr, at time.Time) (v types.Ptr) {
	d.tb.Helper()
	inspectVersioned(d, name, of, func(s *state.Versioned, show func(types.Ptr) types.Ptr) {
		if found, _ := s.AsOf(k, at.UnixMilli()); found != nil {
			v = show(found)
		}
	})
	return v
}

func (d *Driver) eachVersion(name string, of graph.Types, k types.Ptr, visit func(v types.Ptr, from time.Time, to millrace.Optional[time.Time])) {
	d.tb.Helper()
	inspectVersioned(d, name, of, func(s *state.Versioned, show func(types.Ptr) types.Ptr) {
		for v := range s.Versions(k, state.MinTime, state.End, false) {
			var to millrace.Optional[time.Time]
			if v.To != state.End {
				to = millrace.Some(task.UTC(v.To))
			}
			if value := show(v.Value); value != nil {
				visit(value, task.UTC(v.From), to)
			}
		}
	})
}

// Rows returns what a store holds, with the updates that are still in the record
// cache. The values are the store's own: the next record may change them.
func Rows[K comparable, V any](d *Driver, store millrace.Store[K, V]) map[K]V {
	d.tb.Helper()
	rows := map[K]V{}
	d.eachRow(store.Name, graph.TypesOf[K, V](), func(k, v types.Ptr) { rows[*(*K)(k)] = *(*V)(v) })
	return rows
}

// Windows is like [Rows] for the windows that a store still holds.
func Windows[K comparable, V any](d *Driver, store millrace.WindowStore[K, V]) map[millrace.Windowed[K]]V {
	d.tb.Helper()
	rows := map[millrace.Windowed[K]]V{}
	d.eachWindow(store.Name, graph.TypesOf[K, V](), func(k types.Ptr, start, end int64, v types.Ptr) {
		rows[millrace.Windowed[K]{Key: *(*K)(k), Start: task.UTC(start), End: task.UTC(end)}] = *(*V)(v)
	})
	return rows
}

// AsOf returns the value that a key had at a time. Before the store's history,
// it finds only a key's newest value.
func AsOf[K comparable, V any](d *Driver, store millrace.VersionedStore[K, V], key K, at time.Time) (v millrace.Optional[V]) {
	d.tb.Helper()
	if found := d.asOf(store.Name, graph.TypesOf[K, V](), types.Ptr(&key), at); found != nil {
		v.Value, v.Present = *(*V)(found), true
	}
	return v
}

// Versions returns the values of a key that are within the store's history,
// oldest first.
func Versions[K comparable, V any](d *Driver, store millrace.VersionedStore[K, V], key K) (versions []millrace.Version[V]) {
	d.tb.Helper()
	d.eachVersion(store.Name, graph.TypesOf[K, V](), types.Ptr(&key), func(v types.Ptr, from time.Time, to millrace.Optional[time.Time]) {
		versions = append(versions, millrace.Version[V]{Value: *(*V)(v), ValidFrom: from, ValidTo: to})
	})
	return versions
}
