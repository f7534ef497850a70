package millrace

import (
	"fmt"
	"iter"
	"time"

	"github.com/millrace-streams/millrace/internal/op"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// A WindowHandle is a [Processor]'s way to its partition of a [WindowStore]. The
// windows may have any bounds, so it serves for fixed windows and for sessions.
type WindowHandle[K comparable, V any] struct{ handle handle[windowPart[K, V]] }

type windowPart[K comparable, V any] struct {
	*op.UserWindows[K, V]
	unowned op.UnownedWrites[K]
}

// UseWindowStore gives p a store of windows, as [UseStore] does. It needs a
// Retention: a window is deleted once the store's clock is that far past its End.
// The clock is the highest End in the partition, but no later than the watermark
// if there is one.
func UseWindowStore[K, K2 comparable, V any](p *Processor[K], store WindowStore[K2, V], options ...StoreOption[K2, K]) WindowHandle[K2, V] {
	st := p.declare("UseWindowStore")
	spec := copying(st, store.declaration())
	if store.Retention == 0 {
		st.buildError("store %q has no Retention; set it to how long a window is kept after its End", store.Name)
	}
	unowned := ownRows(st, &spec.Order, spec.Named, options)
	return WindowHandle[K2, V]{addPart(p, st, func(keys *op.Keys[K]) *windowPart[K2, V] {
		return &windowPart[K2, V]{op.NewUserWindows(keys.Processor, spec, st.retention), unowned(keys)}
	})}
}

func spanOf[K comparable](w Windowed[K]) op.Span[K] {
	span := op.Span[K]{Key: w.Key, Start: mustMillis("a window's Start", w.Start), End: mustMillis("a window's End", w.End)}
	if span.End < span.Start {
		panic(fmt.Errorf("a window starts at %v, after its end at %v; swap them", w.Start, w.End))
	}
	return span
}

// Get returns a copy of the value of the window with just those bounds.
func (h WindowHandle[K, V]) Get(c Context, w Windowed[K]) Optional[V] {
	return Optional[V](h.handle.in(c).Get(spanOf(w)))
}

// Put makes a copy of v the window's value. If the window has expired, it counts
// the write as dropped and returns false.
func (h WindowHandle[K, V]) Put(c Context, w Windowed[K], v V) bool {
	s := h.handle.in(c)
	s.unowned.Note(w.Key)
	return s.Put(spanOf(w), v)
}

// Delete removes a window, if it is there.
func (h WindowHandle[K, V]) Delete(c Context, w Windowed[K]) { h.handle.in(c).Delete(spanOf(w)) }

// Find visits the windows of a key that overlap or touch the time from one
// instant to another, in order of End and then Start. A zero time is no limit.
// The loop may put and delete.
func (h WindowHandle[K, V]) Find(c Context, key K, from, to time.Time) iter.Seq2[Windowed[K], V] {
	return h.Scan(c, Between(key, key), from, to)
}

// Scan is [WindowHandle.Find] for each key of a Range. A reverse Range also
// reverses the windows of each key.
func (h WindowHandle[K, V]) Scan(c Context, keys Range[K], from, to time.Time) iter.Seq2[Windowed[K], V] {
	return func(yield func(Windowed[K], V) bool) {
		s := h.handle.in(c)
		for w, v := range s.Scan(keys.bounds(s.Order.Normalize), millisOr(from, state.MinTime), millisOr(to, state.End)) {
			if !yield(Windowed[K]{Key: w.Key, Start: task.UTC(w.Start), End: task.UTC(w.End)}, v) {
				return
			}
		}
	}
}
