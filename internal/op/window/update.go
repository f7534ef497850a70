package window

import (
	"slices"

	"github.com/millrace-streams/millrace/internal/op/table"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// previous returns win's value before an update, if updates are emitted. It is valid
// until the next call.
func (w *operator) previous(k types.Ptr, win *window) types.Ptr {
	switch {
	case !w.EveryUpdate || win.value == nil:
		return nil
	case w.Spec.WantsOld && w.updates.held(k, win) == nil: // The cache keeps the old value of the first update alone.
		return w.Spec.Copy(w.old, win.value)
	}
	return w.Spec.Value.Zero()
}

// emitUpdate emits or caches a change of win that the record with m has caused.
// v may be the store's own.
func (w *operator) emitUpdate(k types.Ptr, win *window, v, old types.Ptr, m *task.Meta) {
	if !w.Out.Subscribed() {
		return
	}
	w.meta = *m
	w.meta.Time, w.meta.Watermark = win.latest, w.op.Watermark
	if w.Kind == Cumulating {
		// A window's first update can come long after its records, and would be late downstream.
		w.meta.Time = max(win.latest, w.Earliest(win.end-1))
	}
	if w.updates != nil {
		w.updates.note(k, win, v, old, &w.meta)
		return
	}
	if v != nil {
		v = w.Spec.Copy(w.value, v)
	}
	w.emitChange(w.windowed(k, win.start, win.end), task.Change{New: v, Old: old}, &w.meta)
}

// An updateCache is the record cache of windows. It keeps shallow copies of the values
// itself, because a window can close and leave the store before its update is flushed.
type updateCache struct {
	w     *operator
	cache *table.Cache

	// The entry of a pin is the one at that index less one. Its key is a span.
	values  *state.Table
	deleted []bool

	spanKey *types.Key   // a key with its window's start and end
	span    types.Ptr    // scratch
	spans   types.Column // likewise
}

// newUpdateCache returns nil if the task's cache is off.
func newUpdateCache(w *operator) *updateCache {
	key := types.Tuple(keyField, w.Spec.Key, types.Int64Key, types.Int64Key)
	u := &updateCache{w: w, values: state.NewTable(key, w.Spec.Value), spanKey: key, span: scratch(key.Type), spans: key.NewColumn(loadSpans)}
	u.cache = table.NewCache(w.op, task.Shape{Key: key, Value: w.Spec.Value}, u.take, func(span types.Ptr, c task.Change, m *task.Meta) {
		start, end := u.bounds(span)
		w.emitChange(w.windowed(key.Field(span, keyField), *start, *end), c, m)
	})
	if u.cache == nil {
		return nil
	}
	return u
}

func (u *updateCache) bounds(span types.Ptr) (start, end *int64) {
	return types.As[int64](u.spanKey.Field(span, startField)), types.As[int64](u.spanKey.Field(span, endField))
}

func (u *updateCache) take(_ types.Ptr, pin int32) (v types.Ptr) {
	spec, held := &u.w.Spec, u.values.Value(pin-1)
	if !u.deleted[pin-1] {
		v = spec.Copy(u.w.value, held)
	}
	spec.Value.Clear(held)
	return v
}

// find is [state.Table.Find] for a window, whose key it leaves in span.
func (u *updateCache) find(k types.Ptr, win *window) (int32, uint32) {
	if u.cache.Len() < u.values.Len() { // It has been flushed.
		u.values.Reset()
		u.deleted = u.deleted[:0]
	}
	u.w.Spec.Key.Copy(u.spanKey.Field(u.span, keyField), k)
	start, end := u.bounds(u.span)
	*start, *end = win.start, win.end
	return u.values.Find(u.span)
}

const loadSpans = 256

// load brings the entries of a batch's keys in one window into the processor's cache. u may be nil.
func (u *updateCache) load(keys types.Column, rows types.Selection, start, end int64) {
	if u == nil || u.cache.Len() < loadSpans {
		return
	}
	for chunk := range slices.Chunk(rows, loadSpans) {
		u.w.Spec.Key.Gather(u.spanKey.FieldOf(u.spans, keyField), keys, chunk)
		for i := range int32(len(chunk)) {
			from, to := u.bounds(u.spans.At(i))
			*from, *to = start, end
		}
		u.cache.Touch(u.values.FindAll(u.spans, task.Span(0, len(chunk))))
	}
}

// held returns the value of the update that is held for a window, or nil. u may be nil.
func (u *updateCache) held(k types.Ptr, win *window) types.Ptr {
	if u != nil {
		if i, _ := u.find(k, win); i >= 0 {
			return u.values.Value(i)
		}
	}
	return nil
}

func (u *updateCache) note(k types.Ptr, win *window, v, old types.Ptr, m *task.Meta) {
	i, hash := u.find(k, win)
	pin := i + 1
	if i < 0 {
		i, u.deleted = u.values.Insert(u.span, hash), append(u.deleted, false)
	}
	if u.deleted[i] = v == nil; v != nil {
		u.w.Spec.Value.Copy(u.values.Value(i), v)
	}
	u.cache.Note(&pin, u.span, v, old, state.MinTime, m)
}
