package table

import (
	"bytes"

	"golang.org/x/sys/cpu"

	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// A plain table keeps one value for each key: the last written.
type plain struct {
	_ cpu.CacheLinePad
	Spec
	rows     *state.Map
	cache    *Cache // nil if it is off
	out      *task.Outlet
	notifier Notifier

	// The update in progress.
	ref     state.Ref
	old     types.Ptr
	oldTime int64
	meta    task.Meta

	oldValue, newValue types.Ptr // scratch
	encoded            []byte
	_                  cpu.CacheLinePad
}

func newPlain(o *task.Op, spec Spec, out *task.Outlet) *plain {
	spec.WantsOld = spec.WantsOld || spec.OnChange
	t := &plain{
		Spec: spec, rows: state.NewMap(o.State, spec.Schema, state.KeyValueKind), out: out,
		oldValue: spec.Value.New(), newValue: spec.Value.New(),
	}
	t.notifier = ServeMap(o, t.rows)
	if !spec.NoCache {
		t.cache = NewCache(o, task.Shape{Key: spec.Key, Value: spec.Value}, t.take, t.emit)
	}
	return t
}

func (t *plain) Load(keys types.Column, rows types.Selection) { t.rows.Load(keys, rows) }

func (t *plain) Begin(k types.Ptr) (types.Ptr, bool) {
	ref := t.rows.Ref(k)
	switch t.ref, t.oldTime = ref, ref.Time; {
	case !ref.Present:
		t.old = nil
	case t.WantsOld && ref.Pin == 0: // The cache keeps the old value of the first update alone.
		t.old = t.Copy(t.oldValue, ref.Value)
	default:
		t.old = t.Value.Zero()
	}
	return ref.Value, ref.Present
}

func (t *plain) Save(k types.Ptr, m *task.Meta) {
	ref := t.ref
	if ref.Present && ref.Time > m.Time {
		t.meta = *m
		t.meta.Time = ref.Time
		m = &t.meta
	}
	ref.Time = m.Time
	if t.rows.Save(ref); t.notifier.Watched(k) {
		t.notifier.Changed(queryable.Row{Value: t.Value.Any(ref.Value), Time: m.Time})
	}
	switch {
	case !t.out.Subscribed():
	case t.cache != nil:
		t.cache.Note(&ref.Pin, k, ref.Value, t.old, t.oldTime, m)
		t.cache.Enforce()
	case t.Clone != nil:
		t.emit(k, task.Change{New: t.Copy(t.newValue, ref.Value), Old: t.old}, m)
	default:
		t.emit(k, task.Change{New: ref.Value, Old: t.old}, m)
	}
}

func (t *plain) Abandon() { t.rows.Abandon(t.ref) }

func (t *plain) Write(k, v types.Ptr, m *task.Meta) {
	row, had := t.Begin(k)
	if had && v == nil && t.notifier.Watched(k) {
		t.notifier.Changed(queryable.Row{Time: m.Time, Deleted: true})
	}
	switch {
	case v != nil:
		t.Value.Copy(row, v)
		t.ref.Time = m.Time
		t.Save(k, m)
	case t.cache != nil && t.out.Subscribed():
		t.cache.Note(&t.ref.Pin, k, nil, t.old, t.oldTime, m)
		t.rows.Remove(t.ref)
		t.cache.Enforce()
	default:
		t.rows.Remove(t.ref)
		t.emit(k, task.Change{Old: t.old}, m)
	}
}

func (t *plain) emit(k types.Ptr, c task.Change, m *task.Meta) {
	if !t.OnChange || !t.same(c.New, c.Old) {
		t.out.EmitChange(k, c, m)
	}
}

// same compares rows by their encoding, which suits any type that a store can keep.
// One that cannot be encoded is left for the store to report.
func (t *plain) same(a, b types.Ptr) bool {
	if a == nil || b == nil {
		return a == b
	}
	first, err := t.Codec.Append(t.encoded[:0], a)
	if err != nil {
		return false
	}
	t.encoded, err = t.Codec.Append(first, b)
	return err == nil && bytes.Equal(t.encoded[:len(first)], t.encoded[len(first):])
}

// take unpins a row for the cache, and returns it.
func (t *plain) take(k types.Ptr, _ int32) types.Ptr {
	ref := t.rows.Ref(k)
	if ref.Pin = 0; ref.Present {
		return t.Copy(t.newValue, ref.Value)
	}
	t.rows.Release(ref)
	return nil
}

func (t *plain) View() View {
	return View{
		Keys: []state.KeyScan{t.rows.Keys}, Stores: []task.Loader{t.rows},
		Lookup: func(k types.Ptr, _ int64, _ *task.Meta) (types.Ptr, int64) {
			row := t.rows.Get(k)
			return Dated(t.Lend(row.Value), row.Time)
		},
		Emitted: func(k types.Ptr) (types.Ptr, int64) {
			row := t.rows.Get(k)
			if row.Pin != 0 {
				return Dated(t.cache.old(row.Pin))
			}
			return Dated(t.Lend(row.Value), row.Time)
		},
	}
}
