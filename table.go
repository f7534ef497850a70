package millrace

import (
	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/internal/coding"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/op/stateless"
	"github.com/millrace-streams/millrace/internal/op/table"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
	"github.com/millrace-streams/millrace/internal/udf"
)

// A Table is the current row of each key, and the updates that keep it so. The
// record cache may merge a key's updates; its last is always emitted.
//
// A table kept in a [VersionedStore] is versioned: it emits every accepted
// write, and streams join it as of their own time. [Table.Filter] and [MapTable]
// keep it so. Any other operator's result is versioned only if its own store is.
type Table[K comparable, V any] struct {
	_   typed[K, V]
	rel relation
}

// A relation is a Table without its types.
type relation struct {
	flow // of its changes

	// view reads the rows. It is nil if no store beneath keeps them.
	view *task.Slot[table.View]

	// storeOwners returns the operators whose stores the view reads, once the table has been
	// placed. If it is nil, the view cannot be trusted to say what the table has emitted.
	storeOwners func() []*graph.Node

	// wantOld makes the table's changes carry the old rows.
	wantOld func()

	// unfiltered has the flow's changes, and the deletes that a filter has left out
	// of them. It is nil for any other table.
	unfiltered *task.Port

	versioned bool
	history   int64
}

// keep adds s as the operator that keeps a table in a store. build returns its input.
func (s *step) keep(from flow, spec table.Spec, build func(*task.Op, table.Table) task.Consumer) relation {
	s.Cached = !spec.NoCache && !spec.Versioned
	t := stored(&spec)
	t.flow = s.pipe(from, changesOf(spec.Key, spec.Value), func(o *task.Op, out *task.Outlet) task.Consumer {
		spec := spec
		spec.NoCache = !s.Cached // which a later operator can turn off
		rows := spec.Open(o, out)
		*t.view.In(o.Task) = rows.View()
		return build(o, rows)
	})
	t.codec, t.lineage, t.storeOwners, s.Versioned = spec.Codec, spec.Name, s.self, spec.Versioned
	spec.Watermarked, s.Replay = s.Unwatermarked() == nil, table.Replay(t.view)
	return t
}

// self is the storeOwners of a table that s keeps.
func (s *step) self() []*graph.Node { return []*graph.Node{s.Node} }

// stored returns a relation, but for its flow and codec, whose rows are kept as spec says.
func stored(spec *table.Spec) relation {
	return relation{view: new(task.Slot[table.View]), wantOld: func() { spec.WantsOld = true }, versioned: spec.Versioned, history: spec.History}
}

// toTable adds s as a table whose rows are set and deleted by a stream or a source.
// If optional, the values are [Optional] rows.
func (s *step) toTable(from flow, store declaration, optional bool) relation {
	row := func(v types.Ptr) types.Ptr { return v }
	if value := from.shape().Value; optional {
		from.codec, row = nil, func(v types.Ptr) types.Ptr { return unwrap(value, v) }
	}
	return s.keep(from, s.expires(store).claim(s, from.codec), func(_ *task.Op, rows table.Table) task.Consumer { return table.Materialize(rows, row) })
}

// ToTable returns the table of each key's last value, kept in store.
func ToTable[K comparable, V any](s Stream[K, V], store TableStore[K, V], options ...Option) Table[K, V] {
	return Table[K, V]{rel: newStep(s.flow.graph, "ToTable", options).toTable(s.flow, store.declare(), false)}
}

// ToTableWithDeletes is like [ToTable], but an absent value deletes its key's row.
func ToTableWithDeletes[K comparable, V any](s Stream[K, Optional[V]], store TableStore[K, V], options ...Option) Table[K, V] {
	return Table[K, V]{rel: newStep(s.flow.graph, "ToTableWithDeletes", options).toTable(s.flow, store.declare(), true)}
}

// Latest returns the table of each key's value with the latest timestamp, kept in store.
// Of two with the same timestamp, the last to arrive wins.
func Latest[K comparable, V any](s Stream[K, V], store Store[K, V], options ...Option) Table[K, V] {
	return Table[K, V]{rel: s.flow.latest(store.declare(), options)}
}

func (f flow) latest(store declaration, options []Option) relation {
	s := newStep(f.graph, "Latest", options)
	return s.keep(f, s.expires(store).claim(s, f.codec), func(_ *task.Op, rows table.Table) task.Consumer { return table.Latest(rows) })
}

// Materialize returns the table with its rows kept in store, where they can be
// queried and need no computing when they are looked up. The result is
// versioned if the store is. In a plain [Store] the last update wins, even one
// that was out of order.
func Materialize[K comparable, V any](t Table[K, V], store TableStore[K, V], options ...Option) Table[K, V] {
	return Table[K, V]{rel: t.rel.materialize(store.declare(), options)}
}

func (t relation) materialize(store declaration, options []Option) relation {
	s := newStep(t.graph, "Materialize", options)
	spec, changes := s.expires(store).claim(s, t.codec), t.flow
	s.Relays = spec.Versioned == t.versioned && t.replayable() && spec.TTL == 0
	// After a write out of order, a versioned store can have a row that the filter
	// has deleted, or lack one that it has. So the store says which deletes count.
	sifts := spec.Versioned && t.unfiltered != nil
	if sifts {
		changes.port = t.unfiltered
	}
	return s.keep(changes, spec, func(_ *task.Op, rows table.Table) task.Consumer {
		newest := rows.View().Emitted
		return task.EachChange(func(k types.Ptr, c task.Change, m *task.Meta) {
			if sifts && c.New == nil {
				if row, _ := newest(k); row == nil {
					return
				}
			}
			rows.Write(k, c.New, m)
		}, rows)
	})
}

// WithCodec is [Stream.WithCodec] for a table.
func (t Table[K, V]) WithCodec(c codec.Codec[V]) Table[K, V] {
	t.rel.codec = coding.Erase[V](c)
	return t
}

// replayable reports whether all the table's rows can be had again from its stores.
func (t relation) replayable() bool { return t.node != nil && t.node.Replay != nil }

// whyUnversioned says, for a build error, why the table is not versioned.
func (t relation) whyUnversioned() string {
	if t.node != nil { // or it is a zero Table
		t.graph.Place() // The answer is the one that Describe gives.
		if why := t.node.VersioningEnd(); why != "" {
			return why + "; give the result a VersionedStore of its own, as with Materialize"
		}
	}
	return "keep it in a VersionedStore"
}

// Write sends the table's updates to a topic, with a tombstone for each delete.
func (t Table[K, V]) Write(topic Topic[K, V], options ...Option) {
	t.rel.write(topic.erase(), options)
}

// Updates returns the rows as a stream, each time one is written. Deletes are
// left out; [Changes] has them.
func (t Table[K, V]) Updates(options ...Option) Stream[K, V] {
	return Stream[K, V]{flow: t.rel.updates(options)}
}

func (t relation) updates(options []Option) flow {
	build := func(_ *task.Op, out *task.Outlet) task.Consumer { return stateless.Updates(out) }
	return newStep(t.graph, "Updates", options).pipe(t.flow, t.shape().Of(t.shape().Value), build).with(t.codec)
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
	return Stream[K, Change[V]]{flow: t.rel.changes(types.Of[Change[V]](), func(to types.Ptr, c task.Change) {
		change := (*Change[V])(to)
		change.New, change.Old, change.OutOfOrder = optionalAt[V](c.New), optionalAt[V](c.Old), c.Stale
	}, options)}
}

func (t relation) changes(change *types.Type, convert func(to types.Ptr, c task.Change), options []Option) flow {
	s := newStep(t.graph, "Changes", options)
	t.wantOld()
	return s.pipe(t.flow, t.shape().Of(change), func(o *task.Op, out *task.Outlet) task.Consumer {
		return stateless.Changes(o, t.shape(), convert, out)
	})
}

// Filter returns the table of the rows for which keep is true. A row that stops
// passing is deleted. A versioned table emits a delete for every update that
// does not pass, since each may end a version.
//
// The result has no store, so keep is called again for lookups and old rows, and
// must give the same answer each time.
func (t Table[K, V]) Filter(keep func(K, V) bool, options ...Option) Table[K, V] {
	return Table[K, V]{rel: t.rel.filter(udf.Of2(keep), options)}
}

// MapTable gives each row a new value. Deletes are passed on without a call of
// f. As with [Table.Filter], f is called again for lookups and old rows.
func MapTable[K comparable, V, W any](t Table[K, V], f func(K, V) W, options ...Option) Table[K, W] {
	return Table[K, W]{rel: t.rel.mapRows(types.Of[W](), udf.Of2(f), options)}
}

func (t relation) filter(keep udf.Func2, options []Option) relation {
	s := newStep(t.graph, "Filter", options)
	s.need(keep != nil, "the test")
	kept := s.derive(t, &table.Derivation{In: t.shape(), Out: t.shape().Value, Keep: keep, Quiet: !t.versioned})
	kept.wantOld()
	kept.codec = t.codec
	return kept
}

func (t relation) mapRows(result *types.Type, f udf.Func2, options []Option) relation {
	s := newStep(t.graph, "MapTable", options)
	s.need(f != nil, "the mapping")
	return s.derive(t, &table.Derivation{In: t.shape(), Out: result, Map: f})
}

// derive adds s as a table that is looked up through t, and versioned if t is.
func (s *step) derive(t relation, d *table.Derivation) relation {
	s.Versioned = t.versioned
	derived := relation{storeOwners: t.storeOwners, versioned: t.versioned, history: t.history, wantOld: func() {
		d.WantsOld = true
		t.wantOld()
	}}
	if t.view != nil {
		derived.view = new(task.Slot[table.View])
	}
	if t.replayable() {
		s.Replay = table.Replay(derived.view)
	}
	all := &task.Port{Shape: changesOf(d.In.Key, d.Out)}
	if d.Quiet {
		derived.unfiltered = all
	}
	derived.flow = s.pipe(t.flow, all.Shape, func(o *task.Op, out *task.Outlet) task.Consumer {
		if t.view != nil {
			*derived.view.In(o.Task) = d.View(o, t.view.In(o.Task))
		}
		return d.Build(o, out, o.Outlet(all))
	})
	return derived
}
