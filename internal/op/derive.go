package op

import (
	"bytes"

	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// A Derivation is a table with no store, each of whose rows is a function of
// the parent's. A row for which the function fails is absent.
type Derivation[K comparable, V, W any] struct {
	Row func(K, V) state.Maybe[W]

	// Quiet leaves out the changes from one absent row to another.
	Quiet bool

	// WantsOld says that something downstream reads the old values.
	WantsOld bool
}

// row reports a failure against m, unless that is nil.
func (d *Derivation[K, V, W]) row(o *task.Op, k K, v state.Maybe[V], m *task.Meta) (w state.Maybe[W]) {
	if !v.Present {
		return w
	}
	w, err := task.Try(d.Row, k, v.Value)
	if err != nil && m != nil {
		task.Fail(o, err, k, v.Value, m)
	}
	return w
}

// Build returns the input for the parent's changes. all gets even the changes
// that are left out of out.
func (d *Derivation[K, V, W]) Build(o *task.Op, out, all *task.Outlet[K, Change[W]]) task.Emit[K, Change[V]] {
	return func(k K, c Change[V], m *task.Meta) {
		next := Change[W]{New: d.row(o, k, c.New, m), Old: state.Maybe[W]{Present: c.Old.Present}, Stale: c.Stale}
		if d.WantsOld {
			next.Old = d.row(o, k, c.Old, nil)
		}
		if next.New.Present || next.Old.Present || !d.Quiet {
			out.Emit(k, next, m)
		}
		if all.Subscribed() {
			all.Emit(k, next, m)
		}
	}
}

// View returns the view that reads through the parent's.
func (d *Derivation[K, V, W]) View(o *task.Op, parent *View[K, V]) View[K, W] {
	var history History[K, W]
	if parent.History != nil {
		history = func(k K, m *task.Meta, visit func(state.Maybe[W], int64)) {
			parent.History(k, m, func(v state.Maybe[V], time int64) { visit(d.row(o, k, v, m), time) })
		}
	}
	return View[K, W]{
		Clock: parent.Clock, Keys: parent.Keys, History: history, Expired: parent.Expired,
		Lookup: func(k K, time int64, m *task.Meta) (state.Maybe[W], int64) {
			v, time := parent.Lookup(k, time, m)
			return dated(d.row(o, k, v, m), time)
		},
		Emitted: func(k K) (state.Maybe[W], int64) {
			v, time := parent.Emitted(k)
			return dated(d.row(o, k, v, nil), time)
		},
	}
}

// dated returns a row as a View does: an absent one has no timestamp.
func dated[V any](v state.Maybe[V], time int64) (state.Maybe[V], int64) {
	if !v.Present {
		return v, state.MinTime
	}
	return v, time
}

// onChange returns an Outlet that passes on to out the changes whose old and
// new rows differ. Values are compared by their encoding, which suits any type
// that a store can keep. One that cannot be encoded is left for the store to report.
func onChange[K comparable, V any](o *task.Op, c codec.Codec[V], out *task.Outlet[K, Change[V]]) *task.Outlet[K, Change[V]] {
	var both []byte
	same := func(a, b V) bool {
		first, err := c.Append(both[:0], a)
		if err != nil {
			return false
		}
		both, err = c.Append(first, b)
		return err == nil && bytes.Equal(both[:len(first)], both[len(first):])
	}
	in := task.Edge[K, Change[V]]{From: new(task.Port[K, Change[V]])}
	in.Subscribe(o.Task, func(k K, c Change[V], m *task.Meta) {
		if c.New.Present != c.Old.Present || c.New.Present && !same(c.New.Value, c.Old.Value) {
			out.Emit(k, c, m)
		}
	})
	return in.From.In(o.Task)
}
