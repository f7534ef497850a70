package op

import (
	"hash/maphash"
	"slices"

	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// A span is a key with its window.
type span[K comparable] struct {
	key        K
	start, end int64
}

// previous returns win's value before an update, if updates are emitted.
func (w *windowOp[K, WK, V, A]) previous(k K, win *window[A]) (old state.Maybe[A]) {
	if !w.EveryUpdate || !win.value.Present {
		return old
	}
	// The cache keeps the old value of the first update alone.
	if w.Spec.WantsOld && !w.updates.holds(span[K]{k, win.start, win.end}) {
		old.Value = w.Spec.Copy(win.value.Value)
	}
	old.Present = true
	return old
}

// emitUpdate emits or caches a change of win that the record with m has caused.
// v may be the store's own.
func (w *windowOp[K, WK, V, A]) emitUpdate(k K, win *window[A], v, old state.Maybe[A], m *task.Meta) {
	if !w.Out.Subscribed() {
		return
	}
	w.meta = *m
	w.meta.Time, w.meta.Watermark = win.latest, w.op.Watermark
	if w.updates != nil {
		w.updates.note(span[K]{k, win.start, win.end}, v, old, &w.meta)
		return
	}
	if v.Present {
		v.Value = w.Spec.Copy(v.Value)
	}
	w.Out.Emit(w.Key(k, win.start, win.end), Change[A]{New: v, Old: old}, &w.meta)
}

// An updateCache is the record cache of windows. It keeps the values itself,
// because a window can close and leave the store before its update is flushed.
type updateCache[K comparable, A any] struct {
	cache  *cache[span[K], A]
	values []state.Maybe[A] // beside the cache's entries
	pins   []int32          // by hash, at most half full; the entries have the keys
}

var spanSeed = maphash.MakeSeed()

// newUpdateCache returns nil if the task's cache is off.
func newUpdateCache[K comparable, A any](o *task.Op, spec *Spec[K, A], emit task.Emit[span[K], Change[A]]) *updateCache[K, A] {
	u := &updateCache[K, A]{pins: make([]int32, 8)}
	u.cache = newCache(o, &task.Outlet[span[K], Change[A]]{Emit: emit}, func(_ span[K], pin int32) (v state.Maybe[A]) {
		if v, u.values[pin] = u.values[pin], v; v.Present {
			v.Value = spec.Copy(v.Value)
		}
		return v
	})
	if u.cache == nil {
		return nil
	}
	return u
}

// pinOf returns the place of a span's pin, which is 0 if it has none.
func (u *updateCache[K, A]) pinOf(s span[K]) *int32 {
	entries, mask := u.cache.entries, uint64(len(u.pins)-1)
	if len(entries) == 1 && len(u.values) > 1 {
		clear(u.pins) // The cache has been flushed.
		u.values = u.values[:0]
	}
	const golden = 0x9e3779b97f4a7c15
	for h := (maphash.Comparable(spanSeed, s.key) + uint64(s.start+31*s.end)) * golden >> 32; ; h++ {
		if pin := &u.pins[h&mask]; *pin == 0 || entries[*pin].key == s {
			return pin
		}
	}
}

func (u *updateCache[K, A]) holds(s span[K]) bool { return u != nil && *u.pinOf(s) != 0 }

// replace gives the update that is held for a span, if any, an equal value.
func (u *updateCache[K, A]) replace(s span[K], v A) {
	if u.holds(s) {
		u.values[*u.pinOf(s)].Value = v
	}
}

func (u *updateCache[K, A]) note(s span[K], v, old state.Maybe[A], m *task.Meta) {
	if entries := u.cache.entries; 2*len(entries) > len(u.pins) {
		u.pins = make([]int32, 2*len(u.pins))
		for i := 1; i < len(entries); i++ {
			*u.pinOf(entries[i].key) = int32(i)
		}
	}
	pin := u.pinOf(s)
	at := int(*pin)
	if at == 0 {
		at = len(u.cache.entries)
		u.values = slices.Grow(u.values, at+1-len(u.values))[:at+1]
	}
	u.values[at] = v
	u.cache.note(pin, s, &u.values[at].Value, old, m)
	u.cache.enforce()
}
