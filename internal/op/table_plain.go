package op

import (
	"golang.org/x/sys/cpu"

	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// A plainTable keeps one value for each key: the last written.
type plainTable[K comparable, V any] struct {
	_ cpu.CacheLinePad
	Spec[K, V]
	rows  *state.Map[K, V]
	cache *cache[K, V] // nil if it is off
	out   *task.Outlet[K, Change[V]]

	ahead    locator[K]
	hint     state.Hint // for the next Load
	notifier Notifier[K]

	// The update in progress.
	ref     state.Ref[V]
	old     state.Maybe[V]
	oldTime int64
	meta    task.Meta
	_       cpu.CacheLinePad
}

// NewPlainTable is the TableFactory of a table with one value for each key.
func NewPlainTable[K comparable, V any](o *task.Op, spec Spec[K, V], out *task.Outlet[K, Change[V]]) Table[K, V] {
	if spec.OnChange {
		spec.WantsOld, out = true, onChange(o, spec.Codec, out)
	}
	t := &plainTable[K, V]{Spec: spec, rows: state.NewMap(o.State, spec.Schema), out: out}
	t.notifier = ServeMap(o, spec.Name, t.rows)
	if !spec.NoCache {
		t.cache = newCache(o, out, t.take)
	}
	return t
}

func (t *plainTable[K, V]) Load(k K) (V, bool) {
	ref := t.rows.Hinted(k, t.hint)
	if ref.Row == nil {
		ref = t.rows.Ref(k)
	}
	t.ref = ref
	if ref.Pin == 0 {
		t.old.Present, t.oldTime = ref.Present, ref.Time
		if t.WantsOld {
			if t.old.Value = ref.Value; ref.Present {
				t.old.Value = t.Copy(ref.Value)
			}
		}
	}
	return ref.Value, ref.Present
}

func (t *plainTable[K, V]) Save(k K, v V, m *task.Meta) {
	ref := t.ref
	if ref.Present && ref.Time > m.Time {
		t.meta = *m
		t.meta.Time = ref.Time
		m = &t.meta
	}
	ref.Value, ref.Time = v, m.Time
	t.rows.Save(ref)
	if t.notifier.On && t.notifier.Watched(k) {
		t.notifier.Changed(queryable.Row{Value: v, Time: m.Time})
	}
	switch {
	case !t.out.Subscribed():
	case t.cache != nil:
		t.hold(k, &ref.Value, m)
		t.cache.enforce()
	default:
		if t.Clone != nil {
			v = t.Clone(v)
		}
		t.out.Emit(k, Change[V]{New: state.Maybe[V]{Value: v, Present: true}, Old: state.Maybe[V]{Value: t.old.Value, Present: t.old.Present}}, m)
	}
}

// hold leaves the update in progress to the cache.
func (t *plainTable[K, V]) hold(k K, v *V, m *task.Meta) {
	first := t.ref.Pin == 0
	t.cache.note(&t.ref.Pin, k, v, t.old, m)
	if first {
		t.cache.entries[t.ref.Pin].oldTime = t.oldTime
	}
}

func (t *plainTable[K, V]) Abandon() { abandon(t.rows, t.ref) }

// abandon ends an update that failed. What it changed in place stays changed,
// so the backend must have that too.
func abandon[K comparable, V any](rows *state.Map[K, V], ref state.Ref[V]) {
	if ref.Present {
		rows.Save(ref)
	} else {
		rows.Release(ref)
	}
}

func (t *plainTable[K, V]) Write(k K, v state.Maybe[V], m *task.Meta) {
	if _, had := t.Load(k); t.notifier.On && had && !v.Present && t.notifier.Watched(k) {
		t.notifier.Changed(queryable.Row{Time: m.Time, Deleted: true})
	}
	switch {
	case v.Present:
		t.ref.Time = m.Time
		t.Save(k, v.Value, m)
	case t.cache != nil && t.out.Subscribed():
		t.hold(k, &v.Value, m)
		t.rows.Remove(t.ref)
		t.cache.enforce()
	default:
		t.rows.Remove(t.ref)
		t.out.Emit(k, Change[V]{Old: t.old}, m)
	}
}

// take unpins a row for the cache, and returns it.
func (t *plainTable[K, V]) take(k K, _ int32) (v state.Maybe[V]) {
	ref := t.rows.Ref(k)
	if ref.Pin = 0; ref.Present {
		v = state.Just(t.Copy(ref.Value))
	}
	t.rows.Release(ref)
	return v
}

func (t *plainTable[K, V]) View() View[K, V] {
	current := func(row state.Row[V]) (v state.Maybe[V], time int64) {
		if row.Present {
			return state.Just(t.Copy(row.Value)), row.Time
		}
		return v, state.MinTime
	}
	return View[K, V]{
		Keys:   []KeyScan[K]{t.rows.Keys},
		Lookup: func(k K, _ int64, _ *task.Meta) (state.Maybe[V], int64) { return current(t.rows.Get(k)) },
		Emitted: func(k K) (v state.Maybe[V], time int64) {
			row := t.rows.Get(k)
			if row.Pin == 0 {
				return current(row)
			}
			if held := &t.cache.entries[row.Pin]; held.old.Present {
				return held.old, held.oldTime
			}
			return v, state.MinTime
		},
	}
}

func (t *plainTable[K, V]) plain() *plainTable[K, V] { return t }
