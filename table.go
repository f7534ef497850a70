package millrace

import (
	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/op"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// A Table is the current row of each key, and the updates that keep it so. The
// record cache may merge a key's updates; its last is always emitted.
//
// A table kept in a [VersionedStore] is versioned: it emits every accepted
// write, and streams join it as of their own time. [Table.Filter] and [MapTable]
// keep it so. Any other operator's result is versioned only if its own store is.
type Table[K comparable, V any] struct {
	flow  flow[K, op.Change[V]]
	codec codec.Codec[V]

	// view reads the rows. It is nil if no store beneath keeps them.
	view *task.Slot[op.View[K, V]]

	// storeOwners are the operators whose stores the view reads. Without them, the
	// view cannot be trusted to say what the table has emitted.
	storeOwners []*graph.Node

	// wantOld makes the table's changes carry the old rows.
	wantOld func()

	// unfiltered has the flow's changes, and the deletes that a filter has left out
	// of them. It is nil for any other table.
	unfiltered *task.Port[K, op.Change[V]]

	versioned bool
	history   int64
}

// keep adds s as the operator that keeps a table in a store. build returns its input.
func keep[K comparable, V, In any](s *step, from flow[K, In], spec op.Spec[K, V], build func(*task.Op, op.Table[K, V]) task.Emit[K, In]) Table[K, V] {
	s.Cached = !spec.NoCache && !spec.Versioned
	t := stored(&spec)
	t.flow = pipe(s, from, func(o *task.Op, out *task.Outlet[K, op.Change[V]]) task.Emit[K, In] {
		spec := spec
		spec.NoCache = !s.Cached // which a later operator can turn off
		rows := spec.Open(o, out)
		*t.view.In(o.Task) = rows.View()
		emit := build(o, rows)
		edgeOf[K, In](s).Offer(o.Task, op.LookAhead(o, rows, emit))
		return emit
	})
	t.flow.lineage, t.storeOwners, s.Versioned = spec.Name, []*graph.Node{s.Node}, spec.Versioned
	spec.Watermarked, s.Replay = s.Unwatermarked() == nil, op.Replay(t.view)
	return t
}

// stored returns a Table, but for its flow, whose rows are kept as spec says.
func stored[K comparable, V any](spec *op.Spec[K, V]) Table[K, V] {
	return Table[K, V]{
		codec: spec.Codec, view: new(task.Slot[op.View[K, V]]), wantOld: func() { spec.WantsOld = true },
		versioned: spec.Versioned, history: spec.History,
	}
}

// materialize adds s as a table whose rows are set and deleted by its input.
func materialize[K comparable, V, In any](s *step, from flow[K, In], store TableStore[K, V], inherited codec.Codec[V], row func(In, *task.Meta) Optional[V]) Table[K, V] {
	return keep(s, from, store.declare().claim(s, inherited), func(_ *task.Op, rows op.Table[K, V]) task.Emit[K, In] {
		var meta task.Meta
		view := rows.View()
		return func(k K, in In, m *task.Meta) {
			v := row(in, m)
			if m.Deleted {
				meta = *m
				meta.Deleted, meta.Flags = false, 0
				if m.Flags&task.Untimed != 0 && !view.DateDelete(k, &meta) {
					return
				}
				m = &meta
			}
			rows.Write(k, state.Maybe[V](v), m)
		}
	})
}

// ToTable returns the table of each key's last value, kept in store.
func ToTable[K comparable, V any](s Stream[K, V], store TableStore[K, V], options ...Option) Table[K, V] {
	return materialize(newStep(s.flow.graph, "ToTable", options), s.flow, store, s.codec,
		func(v V, _ *task.Meta) Optional[V] { return Some(v) })
}

// ToTableWithDeletes is like [ToTable], but an absent value deletes its key's row.
func ToTableWithDeletes[K comparable, V any](s Stream[K, Optional[V]], store TableStore[K, V], options ...Option) Table[K, V] {
	return materialize(newStep(s.flow.graph, "ToTableWithDeletes", options), s.flow, store, nil,
		func(v Optional[V], _ *task.Meta) Optional[V] { return v })
}

// Materialize returns the table with its rows kept in store, where they can be
// queried and need no computing when they are looked up. The result is
// versioned if the store is. In a plain [Store] the last update wins, even one
// that was out of order.
func Materialize[K comparable, V any](t Table[K, V], store TableStore[K, V], options ...Option) Table[K, V] {
	s := newStep(t.flow.graph, "Materialize", options)
	spec, changes := store.declare().claim(s, t.codec), t.flow
	s.Relays = spec.Versioned == t.versioned && t.replayable()
	// After a write out of order, a versioned store can have a row that the filter
	// has deleted, or lack one that it has. So the store says which deletes count.
	sifts := spec.Versioned && t.unfiltered != nil
	if sifts {
		changes.port = t.unfiltered
	}
	return keep(s, changes, spec, func(_ *task.Op, rows op.Table[K, V]) task.Emit[K, op.Change[V]] {
		newest := rows.View().Emitted
		return func(k K, c op.Change[V], m *task.Meta) {
			if sifts && !c.New.Present {
				if row, _ := newest(k); !row.Present {
					return
				}
			}
			rows.Write(k, c.New, m)
		}
	})
}

// WithCodec is [Stream.WithCodec] for a table.
func (t Table[K, V]) WithCodec(c codec.Codec[V]) Table[K, V] {
	t.codec = c
	return t
}

// replayable reports whether all the table's rows can be had again from its stores.
func (t Table[K, V]) replayable() bool { return t.flow.node != nil && t.flow.node.Replay != nil }

// whyUnversioned says, for a build error, why the table is not versioned.
func (t Table[K, V]) whyUnversioned() string {
	if why := t.flow.node.VersioningEnd(); why != "" {
		return why + "; give the result a VersionedStore of its own, as with Materialize"
	}
	return "keep it in a VersionedStore"
}

// Write sends the table's updates to a topic, with a tombstone for each delete.
func (t Table[K, V]) Write(topic Topic[K, V], options ...Option) {
	write(newStep(t.flow.graph, "Write", options), t.flow, topic, func(emit task.Emit[K, V]) task.Emit[K, op.Change[V]] {
		var tombstone task.Meta
		return func(k K, c op.Change[V], m *task.Meta) {
			if !c.New.Present {
				tombstone = *m
				tombstone.Deleted, m = true, &tombstone
			}
			emit(k, c.New.Value, m)
		}
	})
}

// Updates returns the rows as a stream, each time one is written. Deletes are
// left out; [Changes] has them.
func (t Table[K, V]) Updates(options ...Option) Stream[K, V] {
	s := newStep(t.flow.graph, "Updates", options)
	return Stream[K, V]{pipe(s, t.flow, func(_ *task.Op, out *task.Outlet[K, V]) task.Emit[K, op.Change[V]] {
		return func(k K, c op.Change[V], m *task.Meta) {
			if c.New.Present {
				out.Emit(k, c.New.Value, m)
			}
		}
	}), t.codec}
}

// A Change is an update of a table's row.
type Change[V any] struct {
	// New is absent for a delete. Old is the row as it was last emitted, or, in a
	// versioned table, the key's newest version before this one was written.
	New Optional[V] `json:"new"`
	Old Optional[V] `json:"old"`

	// OutOfOrder marks a write to a versioned table that is not the key's newest
	// version, so that the key's current row is still Old.
	OutOfOrder bool `json:"outOfOrder,omitzero"`
}

// Changes returns all of a table's updates as a stream, with their old rows.
func Changes[K comparable, V any](t Table[K, V], options ...Option) Stream[K, Change[V]] {
	s := newStep(t.flow.graph, "Changes", options)
	t.wantOld()
	return Stream[K, Change[V]]{flow: pipe(s, t.flow, func(_ *task.Op, out *task.Outlet[K, Change[V]]) task.Emit[K, op.Change[V]] {
		return func(k K, c op.Change[V], m *task.Meta) {
			out.Emit(k, Change[V]{New: Optional[V](c.New), Old: Optional[V](c.Old), OutOfOrder: c.Stale}, m)
		}
	})}
}
