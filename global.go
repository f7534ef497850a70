package millrace

import (
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/op"
	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// A GlobalTable is reference data that each task joining it holds in full, so
// that a stream can look it up by any key. It is loaded before those streams are
// read. Later updates apply as they arrive, whatever their times, and emit nothing.
type GlobalTable[K comparable, V any] struct {
	flow flow[K, V] // with tombstones
	name string

	// schema is that of every copy. Having one name, a copy that an edit adds or
	// moves is restored from any other.
	schema state.Schema[K, V]
	rows   *task.Slot[*state.Map[K, V]]
}

// ReadGlobalTable returns the records of a topic as a global table, kept in
// store. Each record sets its key's row, and a tombstone deletes it. It must be
// joined at least once.
func ReadGlobalTable[K comparable, V any](t *Topology, topic Topic[K, V], store Store[K, V], options ...Option) GlobalTable[K, V] {
	s := newStep(graph.Of(t), "ReadGlobalTable", options)
	topic.TimedDeletes = true // Its times move no clock.
	rows := read(s, topic, true)
	s.Source.Global = true
	spec := store.declare().claim(s, topic.ValueCodec)
	spec.Named.Placement = queryable.Replicated
	schema := spec.Schema
	schema.Name = state.Replica(store.Name)
	s.Source.Rows = graph.RowsOf[K](store.Name, nil, schema.Codec)
	// The name is taken, but it is the joins that have the rows.
	s.Stateful, s.Stores = false, nil
	return GlobalTable[K, V]{rows, store.Name, schema, new(task.Slot[*state.Map[K, V]])}
}

// JoinGlobal joins each record of a stream to the row that key picks from a
// global table, and leaves out the records that have none. A result keeps its
// record's key and time.
func JoinGlobal[K, G comparable, V, W, R any](s Stream[K, V], g GlobalTable[G, W], key func(K, V) G, join func(key K, v V, row W) R, options ...Option) Stream[K, R] {
	st := newStep(s.flow.graph, "JoinGlobal", options)
	st.need(key != nil, "the key function")
	st.need(join != nil, "join")
	return joinGlobal(st, s, g, true,
		func(k K, v V) Optional[G] { return Some(key(k, v)) },
		func(k K, v V, row Optional[W]) R { return join(k, v, row.Value) })
}

// LeftJoinGlobal is like [JoinGlobal], but keeps the records that have no row,
// and those for which key gives none to look up.
func LeftJoinGlobal[K, G comparable, V, W, R any](s Stream[K, V], g GlobalTable[G, W], key func(K, V) Optional[G], join func(key K, v V, row Optional[W]) R, options ...Option) Stream[K, R] {
	st := newStep(s.flow.graph, "LeftJoinGlobal", options)
	st.need(key != nil, "the key function")
	st.need(join != nil, "join")
	return joinGlobal(st, s, g, false, key, join)
}

func joinGlobal[K, G comparable, V, W, R any](st *step, s Stream[K, V], g GlobalTable[G, W], inner bool, key func(K, V) Optional[G], join func(K, V, Optional[W]) R) Stream[K, R] {
	if g.rows == nil {
		st.buildError("the GlobalTable is zero; make it with ReadGlobalTable")
		return Stream[K, R]{flow: pipe(st, s.flow, func(*task.Op, *task.Outlet[K, R]) task.Emit[K, V] { return nil })}
	}
	// The join needs tasks that can keep state, but any of them will do, so the
	// stream is shuffled only if it is still in its source's.
	in := connect(st, s.flow)
	st.Stateful, st.Ordered, st.Transient, st.Stores = true, true, true, []string{g.name}
	updates := connect(st, g.flow)
	updates.Broadcast, st.Inputs[1].SideInput, st.Inputs[1].Lookup = true, true, true

	out := output[K, R](st, s.flow)
	st.Build = func(o *task.Op) {
		rows, joined := g.open(o, updates), out.port.In(o.Task)
		o.OnAdvance(func(in []int64) int64 { return in[0] })
		in.Subscribe(o.Task, func(k K, v V, m *task.Meta) {
			var row state.Row[W]
			wanted, err := task.Try(key, k, v)
			if wanted.Present {
				row = rows.Get(wanted.Value)
			}
			if err == nil && (row.Present || !inner) {
				var r R
				if r, err = task.Try3(join, k, v, Optional[W]{row.Value, row.Present}); err == nil {
					joined.Emit(k, r, m)
				}
			}
			if err != nil {
				task.Fail(o, err, k, v, m)
			}
		})
	}
	st.add()
	if _, err := hasherOf[K](); err != nil && st.shuffles(0) {
		st.buildError("%w", err)
	}
	out.scattered = s.flow.scattered && !st.shuffles(0)
	return Stream[K, R]{flow: out}
}

// open returns the task's copy of the table, which its first join keeps up to date.
func (g GlobalTable[K, V]) open(o *task.Op, updates *task.Edge[K, V]) *state.Map[K, V] {
	if rows := *g.rows.In(o.Task); rows != nil {
		return rows
	}
	rows := state.NewMap(o.State, g.schema)
	*g.rows.In(o.Task) = rows
	tell := op.ServeMap(o, g.name, rows)
	updates.Subscribe(o.Task, func(k K, v V, m *task.Meta) {
		if tell.On && tell.Watched(k) && (!m.Deleted || rows.Get(k).Present) {
			row := queryable.Row{Value: v, Time: m.Time, Deleted: m.Deleted}
			if m.Flags&task.Untimed != 0 {
				row.Time = max(m.Time, rows.Get(k).Time)
			}
			tell.Changed(row)
		}
		if m.Deleted {
			rows.Delete(k)
		} else {
			rows.Put(k, v, m.Time)
		}
	})
	return rows
}
