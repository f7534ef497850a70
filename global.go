package millrace

import (
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/op/join"
	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
	"github.com/millrace-streams/millrace/internal/udf"
)

// A GlobalTable is reference data that each task joining it holds in full, so
// that a stream can look it up by any key. It is loaded before those streams are
// read. Later updates apply as they arrive, whatever their times, and emit nothing.
type GlobalTable[K comparable, V any] struct {
	_     [0]func(K, V) // ties it to its types
	table globalTable
}

// A globalTable is a GlobalTable without its types.
type globalTable struct {
	flow flow // with tombstones
	rows *join.Global
}

// ReadGlobalTable returns the records of a topic as a global table, kept in
// store. Each record sets its key's row, and a tombstone deletes it. It must be
// joined at least once.
func ReadGlobalTable[K comparable, V any](t *Topology, topic Topic[K, V], store Store[K, V], options ...Option) GlobalTable[K, V] {
	return GlobalTable[K, V]{table: readGlobalTable(t, topic.erase(), store.declare(), options)}
}

func readGlobalTable(t *Topology, topic topicSpec, store declaration, options []Option) globalTable {
	s := newStep(graph.Of(t), "ReadGlobalTable", options)
	topic.timedDeletes = true // Its times move no clock.
	rows := s.read(topic, true)
	s.Source.Global = true
	spec := store.claim(s, topic.valueCodec)
	spec.Named.Placement = queryable.Replicated
	s.Source.Rows = &graph.Rows{Store: store.name, Codec: spec.Codec}
	// The name is taken, but it is the joins that have the rows.
	s.Stateful, s.Stores = false, nil
	return globalTable{rows, &join.Global{Schema: spec.Schema}}
}

// JoinGlobal joins each record of a stream to the row that key picks from a
// global table, and leaves out the records that have none. A result keeps its
// record's key and time.
func JoinGlobal[K, G comparable, V, W, R any](s Stream[K, V], g GlobalTable[G, W], key func(K, V) G, join func(key K, v V, row W) R, options ...Option) Stream[K, R] {
	return Stream[K, R]{flow: innerJoin("JoinGlobal", types.Of[R](), udf.Of3(join)).global(s.flow, g.table, alwaysKey(udf.Of2(key)), options)}
}

// LeftJoinGlobal is like [JoinGlobal], but keeps the records that have no row,
// and those for which key gives none to look up.
func LeftJoinGlobal[K, G comparable, V, W, R any](s Stream[K, V], g GlobalTable[G, W], key func(K, V) Optional[G], join func(key K, v V, row Optional[W]) R, options ...Option) Stream[K, R] {
	return Stream[K, R]{flow: leftJoin("LeftJoinGlobal", types.Of[R](), leftJoiner(join)).global(s.flow, g.table, keyFunc(key), options)}
}

// alwaysKey is keyFunc for a function that always gives a key.
func alwaysKey(f udf.Func2) join.KeyFunc {
	if f == nil {
		return nil
	}
	return func(key, k, v types.Ptr) bool {
		f(key, k, v)
		return true
	}
}

// global adds the join of a stream with a global table.
func (j joining) global(stream flow, g globalTable, key join.KeyFunc, options []Option) flow {
	s, shape := newStep(stream.graph, j.kind, options), stream.shape().Of(j.result)
	s.need(key != nil, "the key function")
	s.need(j.join != nil, "join")
	if g.rows == nil {
		s.buildError("the GlobalTable is zero; make it with ReadGlobalTable")
		return s.pipe(stream, shape, nil)
	}
	// The join needs tasks that can keep state, but any of them will do, so the
	// stream is shuffled only if it is still in its source's.
	in := s.connect(stream)
	s.Stateful, s.Ordered, s.Transient, s.Stores = true, true, true, []string{g.rows.Name}
	updates := s.connect(g.flow)
	updates.Broadcast, s.Inputs[1].SideInput, s.Inputs[1].Lookup = true, true, true

	out, lookup := s.output(stream, shape), join.Lookup{In: stream.shape(), Join: j.join, Inner: !j.keepsLeft}
	s.Build = func(o *task.Op) {
		o.OnAdvance(func(in []int64) int64 { return in[0] })
		in.Subscribe(o, lookup.BuildGlobal(o, g.rows.Open(o, updates), key, o.Outlet(out.port)))
	}
	s.add()
	return out
}
