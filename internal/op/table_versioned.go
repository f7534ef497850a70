package op

import (
	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// A versionedTable keeps each key's values over time. It has no record cache,
// because every version matters downstream.
type versionedTable[K comparable, V any] struct {
	Spec[K, V]
	op   *task.Op
	rows *Versions[K, V]
	out  *task.Outlet[K, Change[V]]

	loaded int64 // the timestamp of the row being updated
	meta   task.Meta
	warned bool
}

// NewVersionedTable is the TableFactory of a versioned table.
func NewVersionedTable[K comparable, V any](o *task.Op, spec Spec[K, V], out *task.Outlet[K, Change[V]]) Table[K, V] {
	return &versionedTable[K, V]{Spec: spec, op: o, rows: OpenVersioned(o, spec), out: out}
}

// Versions is a versioned store that can be watched.
type Versions[K comparable, V any] struct {
	*state.Versioned[K, V]
	notifier Notifier[K]
}

// Put is that of the store.
func (s *Versions[K, V]) Put(k K, v state.Maybe[V], time, horizon int64) (next int64, ok bool) {
	next, ok = s.Versioned.Put(k, v, time, horizon)
	if s.notifier.On && ok && s.notifier.Watched(k) {
		s.notifier.Changed(queryable.Row{Value: v.Value, Start: time, End: next, Deleted: !v.Present})
	}
	return next, ok
}

// OpenVersioned adds a versioned store whose clock stays behind o's watermark,
// so that it never rejects a write that is on time.
func OpenVersioned[K comparable, V any](o *task.Op, spec Spec[K, V]) *Versions[K, V] {
	rows := state.NewVersioned(o.State, spec.Schema, spec.History)
	*task.Store[*state.Versioned[K, V]](o.Task, spec.Name) = rows
	if spec.Watermarked {
		limit := rows.Limit()
		o.AfterAdvance(func(watermark int64) {
			// The end of the input says nothing about how far its time has come.
			if watermark > *limit && watermark != state.End {
				*limit = watermark
				rows.Tick()
			}
		})
	}
	if o.Pace != nil {
		paceExpiry(o, rows)
	}
	notifier := serve(o, spec.Name, &spec.Order, rows.Keys, func(k K, f *queryable.Filter, yield func(queryable.Row) bool) {
		rows.Versions(k, f.From, f.To, f.Reverse)(func(v state.Version[V]) bool {
			return yield(queryable.Row{Value: v.Value, Start: v.From, End: v.To})
		})
	})
	notifier.Cutoff = rows.Cutoff
	return &Versions[K, V]{rows, notifier}
}

// paceExpiry has a store's expiry stop for commits. No result waits for it, so it
// goes on beside the input, and holds no watermark.
func paceExpiry[K comparable, V any](o *task.Op, rows *state.Versioned[K, V]) {
	paused := true // as it may have been before a restart
	rows.Pause = func() bool {
		if !o.Pace.Yields() {
			return false
		}
		paused = true
		o.SetAlarm(o.Now)
		return true
	}
	o.AfterAdvance(func(int64) {
		if paused {
			paused = false
			rows.Expire()
		}
	})
}

func (t *versionedTable[K, V]) Write(k K, v state.Maybe[V], m *task.Meta) {
	var old state.Maybe[V]
	if t.WantsOld {
		old.Value, _, old.Present = t.rows.Get(k)
	}
	next, ok := t.rows.Put(k, v, m.Time, t.op.Horizon)
	if !ok {
		if t.op.Counts.Dropped++; !t.warned {
			t.warned = true
			t.op.Logger.Warn("a write is older than its table's History and is dropped; lengthen that (further ones in this task are only counted)",
				"record", t.op.Place(m), "store", t.Name, "time", task.UTC(m.Time))
		}
		return
	}
	t.out.Emit(k, Change[V]{New: v, Old: old, Stale: next != state.End}, m)
}

// Load returns a copy, since the version that it comes from stays in the history.
func (t *versionedTable[K, V]) Load(k K) (V, bool) {
	v, from, ok := t.rows.Get(k)
	if t.loaded = state.MinTime; !ok {
		return v, false
	}
	t.loaded = from
	return t.Copy(v), true
}

func (t *versionedTable[K, V]) Save(k K, v V, m *task.Meta) {
	t.meta = *m
	t.meta.Time = max(m.Time, t.loaded)
	t.Write(k, state.Just(v), &t.meta)
}

func (t *versionedTable[K, V]) Abandon() {}

func (t *versionedTable[K, V]) View() View[K, V] {
	lookup := func(k K, time int64, _ *task.Meta) (v state.Maybe[V], from int64) {
		if v.Value, from, v.Present = t.rows.AsOf(k, time); !v.Present {
			from = state.MinTime
		}
		return v, from
	}
	return View[K, V]{
		Clock: t.rows.Versioned, Keys: []KeyScan[K]{t.rows.Keys}, History: versionsOf(t.rows.Versioned),
		Lookup: lookup, Emitted: func(k K) (state.Maybe[V], int64) { return lookup(k, state.End, nil) },
		Expired: func(k K, time int64) bool {
			if time >= t.rows.Cutoff() {
				return false
			}
			_, _, found := t.rows.AsOf(k, time)
			return !found
		},
	}
}

func (*versionedTable[K, V]) plain() *plainTable[K, V] { return nil }
