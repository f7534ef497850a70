package upgrade

import (
	"fmt"
	"slices"
	"time"

	"github.com/millrace-streams/millrace"
)

type (
	topic  = millrace.Topic[string, int64]
	stream = millrace.Stream[string, int64]
	table  = millrace.Table[string, int64]
	store  = millrace.Store[string, int64]
	maybe  = millrace.Optional[int64]
)

type kind int

// Those from readTable on give a table, and the others a stream.
const (
	read kind = iota
	filter
	double
	rekey
	peek
	merge
	window // of final sums, which are written as rows

	readTable
	readVersioned
	sum
	filterTable
	mapTable
	materialize
	suppress
	innerJoin
	leftJoin
	outerJoin
	foreignJoin
	leftForeignJoin
	groupBy
	kinds
)

func (k kind) isTable() bool { return k >= readTable }

// inputs says how many an operator takes, and whether they are tables.
func (k kind) inputs() (n int, tables bool) {
	switch k {
	case read, readTable, readVersioned:
		return 0, false
	case merge:
		return 2, false
	case innerJoin, leftJoin, outerJoin, foreignJoin, leftForeignJoin:
		return 2, true
	}
	return 1, k > sum
}

// A node is an operator. Its id names its store, and the topic that it reads or writes.
type node struct {
	id      int
	kind    kind
	inputs  []int // their ids
	written bool
	layout  layout // of a sum's accumulator

	// computed says that a stream's keys are not known to be in place.
	computed bool
}

func (n node) name() string   { return fmt.Sprint("n", n.id) }
func (n node) output() string { return fmt.Sprint("out", n.id) }
func (n node) isSource() bool { return len(n.inputs) == 0 }

// A design is a topology as data, upstream first.
type design []node

func (d design) index(id int) int {
	return slices.IndexFunc(d, func(n node) bool { return n.id == id })
}

// The operators' functions, which the model shares.
const keys = 7

func keyOf(v int64) string             { return fmt.Sprint("k", v%keys) }
func keep(_ string, v int64) bool      { return v%3 != 0 }
func twice(_ string, v int64) int64    { return 2*v + 1 }
func byValue(_ string, v int64) string { return keyOf(v) }
func combine(l, r maybe) int64         { return (31*l.Or(5) + 17*r.Or(3)) % 1009 }
func plus(_ string, a, b int64) int64  { return a + b }

const windowSize = 20 * time.Millisecond

func windowKey(key string, start time.Time) string { return fmt.Sprint(key, "@", start.UnixMilli()) }

// topicOf returns the topic that a source reads. No window closes before the end of
// the input, so that an input which is added is never late.
func topicOf(n node, prefix string) topic {
	return topic{Name: prefix + n.name(), Watermark: millrace.MaxDelay(time.Hour)}
}

// build returns the topology, with a prefix before the name of each topic.
func (d design) build(prefix string) *millrace.Topology {
	t := millrace.NewTopology()
	streams, tables := map[int]stream{}, map[int]table{}
	for _, n := range d {
		out := topic{Name: prefix + n.output()}
		if n.kind.isTable() {
			if tables[n.id] = buildTable(t, n, prefix, streams, tables); n.written {
				tables[n.id].Write(out)
			}
		} else if streams[n.id] = buildStream(t, n, prefix, streams); n.written {
			streams[n.id].Write(out)
		}
	}
	return t
}

func buildStream(t *millrace.Topology, n node, prefix string, streams map[int]stream) stream {
	if n.kind == read {
		s := millrace.Read(t, topicOf(n, prefix))
		if n.computed {
			s = millrace.Rekey(s, func(key string, _ int64) string { return key })
		}
		return s
	}
	switch in := streams[n.inputs[0]]; n.kind {
	case filter:
		return in.Filter(keep)
	case double:
		return millrace.Map(in, twice)
	case rekey:
		return millrace.Rekey(in, byValue)
	case peek:
		return in.Peek(func(string, int64) {})
	case merge:
		return in.Merge(streams[n.inputs[1]])
	default:
		sums, _ := millrace.ReduceWindows(in, millrace.Tumbling{Size: windowSize}, millrace.WindowStore[string, int64]{Name: n.name()}, plus)
		return millrace.Rekey(sums.Updates(), func(w millrace.Windowed[string], _ int64) string { return windowKey(w.Key, w.Start) })
	}
}

func buildTable(t *millrace.Topology, n node, prefix string, streams map[int]stream, tables map[int]table) table {
	own := store{Name: n.name()}
	switch n.kind {
	case readTable:
		return millrace.ReadTable(t, topicOf(n, prefix), own)
	case readVersioned:
		return millrace.ReadTable(t, topicOf(n, prefix), millrace.VersionedStore[string, int64]{Name: n.name(), History: time.Hour})
	case sum:
		return n.layout.sum(t, streams[n.inputs[0]], n.name())
	}
	left, right := tables[n.inputs[0]], tables[n.inputs[len(n.inputs)-1]]
	foreignKey := func(_ string, v int64) millrace.Optional[string] { return millrace.Some(keyOf(v)) }
	both := func(_ string, l, r int64) int64 { return combine(millrace.Some(l), millrace.Some(r)) }
	leftOnly := func(_ string, l int64, r maybe) int64 { return combine(millrace.Some(l), r) }
	switch n.kind {
	case filterTable:
		return left.Filter(keep)
	case mapTable:
		return millrace.MapTable(left, twice)
	case materialize:
		return millrace.Materialize(left, own)
	case suppress:
		return millrace.Suppress(left, millrace.Suppression{For: 15 * time.Millisecond})
	case innerJoin:
		return millrace.JoinTables(left, right, both)
	case leftJoin:
		return millrace.LeftJoinTables(left, right, leftOnly)
	case outerJoin:
		return millrace.OuterJoinTables(left, right, func(_ string, l, r maybe) int64 { return combine(l, r) })
	case foreignJoin:
		return millrace.JoinForeignKey(left, right, foreignKey, both)
	case leftForeignJoin:
		return millrace.LeftJoinForeignKey(left, right, foreignKey, leftOnly)
	default:
		groups := millrace.GroupBy(left, func(_ string, v int64) (string, int64) { return keyOf(v), v + 1 })
		// A group that has emptied keeps its row, which depends on the order of the updates.
		return millrace.AggregateGroups(groups, own, plus, func(_ string, a, b int64) int64 { return a - b }).
			Filter(func(_ string, v int64) bool { return v != 0 })
	}
}

// A layout is one form of a sum's accumulator.
type layout int

const (
	plain layout = iota
	wider
	narrowed // plain, with consent to dropping the field of wider
	renamed
	tagged // renamed, with a tag that keeps the old name
	layouts
)

type (
	plainSum struct{ Sum int64 }
	widerSum struct {
		Sum  int64
		Note string
	}
	renamedSum struct{ Total int64 }
	taggedSum  struct {
		Total int64 `cbor:"Sum"`
	}
)

func (l layout) sum(t *millrace.Topology, s stream, name string) table {
	switch l {
	case wider:
		return sumIn(s, name, func(a *widerSum) *int64 { return &a.Sum })
	case renamed:
		return sumIn(s, name, func(a *renamedSum) *int64 { return &a.Total })
	case tagged:
		return sumIn(s, name, func(a *taggedSum) *int64 { return &a.Total })
	case narrowed:
		millrace.DropFields[plainSum](t, "Note")
	}
	return sumIn(s, name, func(a *plainSum) *int64 { return &a.Sum })
}

func sumIn[A any](s stream, name string, total func(*A) *int64) table {
	sums := millrace.Aggregate(s, millrace.Store[string, A]{Name: name}, func(_ string, a A, v int64) A {
		*total(&a) += v
		return a
	})
	return millrace.MapTable(sums, func(_ string, a A) int64 { return *total(&a) })
}
