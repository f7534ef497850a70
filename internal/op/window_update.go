package op

import (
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
	cache *cache[span[K], A]
	held  map[span[K]]heldUpdate[A]
	noted heldUpdate[A] // on the heap, for the cache to point at
}

type heldUpdate[A any] struct {
	value state.Maybe[A]
	pin   int32
}

// newUpdateCache returns nil if the task's cache is off.
func newUpdateCache[K comparable, A any](o *task.Op, spec *Spec[K, A], emit task.Emit[span[K], Change[A]]) *updateCache[K, A] {
	held := map[span[K]]heldUpdate[A]{}
	c := newCache(o, &task.Outlet[span[K], Change[A]]{Emit: emit}, func(s span[K]) state.Maybe[A] {
		v := held[s].value
		if delete(held, s); v.Present {
			v.Value = spec.Copy(v.Value)
		}
		return v
	})
	if c == nil {
		return nil
	}
	return &updateCache[K, A]{cache: c, held: held}
}

func (u *updateCache[K, A]) holds(s span[K]) bool { return u != nil && u.held[s].pin != 0 }

func (u *updateCache[K, A]) note(s span[K], v, old state.Maybe[A], m *task.Meta) {
	u.noted = heldUpdate[A]{value: v, pin: u.held[s].pin}
	u.cache.note(&u.noted.pin, s, &u.noted.value.Value, old, m)
	u.held[s] = u.noted
	u.cache.enforce()
}
