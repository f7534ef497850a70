package millrace

import (
	"github.com/millrace-streams/millrace/internal/op/rank"
	"github.com/millrace-streams/millrace/internal/op/table"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// Ranked is the key of a place in a top-N. The best row of a Key has Rank 1.
type Ranked[K comparable] struct {
	Key  K   `json:"key"`
	Rank int `json:"rank"`
}

// An Entry is a row of a table together with its key.
type Entry[K comparable, V any] struct {
	Key   K `json:"key"`
	Value V `json:"value"`
}

// Rank returns the table of each key's n best records, by rank. It keeps only those. A
// record that enters them updates its own rank and the ranks below it.
//
// Of two records that the order ties, the one with the earlier timestamp is better. At one
// timestamp, a hash of their values decides.
func Rank[K comparable, V any](s Stream[K, V], n int, order Ordering[V], store Store[Ranked[K], V], options ...Option) Table[Ranked[K], V] {
	top := topN{kind: "Rank", n: n, order: order.fields, ranks: true, entry: types.Of[Entry[int64, V]]()}
	return Table[Ranked[K], V]{rel: top.records(s.flow, store.declare(), options)}
}

// Top is [Rank] without the ranks, so a record that enters the top causes only its own row
// and the delete of the one that it pushes out. A row's ID is a hash of its record.
func Top[K comparable, V any](s Stream[K, V], n int, order Ordering[V], store Store[Member[K, int64], V], options ...Option) Table[Member[K, int64], V] {
	top := topN{kind: "Top", n: n, order: order.fields, entry: types.Of[Entry[int64, V]]()}
	return Table[Member[K, int64], V]{rel: top.records(s.flow, store.declare(), options)}
}

// RankRows returns the n best rows of each group of a table, by rank, and updates the ranks
// that change as rows rise, fall and vanish. It keeps all the rows.
//
// Of two rows that the order ties, the one with the lower key is better. group must give
// the same answer whenever it is called for a row. The writes to a versioned table that
// are out of order are dropped and counted.
func RankRows[K, G comparable, V any](t Table[K, V], group func(K, V) G, n int, order Ordering[V], store Store[Ranked[G], Entry[K, V]], options ...Option) Table[Ranked[G], Entry[K, V]] {
	top := topN{kind: "RankRows", n: n, order: order.fields, ranks: true, entry: types.Of[Entry[K, V]]()}
	return Table[Ranked[G], Entry[K, V]]{rel: top.rows(t.rel, membershipOf(group), store.declare(), options)}
}

// TopRows is [RankRows] without the ranks. A result's key has the row's group and its
// own key, so only the rows that enter the top, leave it or change in it are emitted.
func TopRows[K, G comparable, V any](t Table[K, V], group func(K, V) G, n int, order Ordering[V], store Store[Member[G, K], V], options ...Option) Table[Member[G, K], V] {
	top := topN{kind: "TopRows", n: n, order: order.fields, entry: types.Of[Entry[K, V]]()}
	return Table[Member[G, K], V]{rel: top.rows(t.rel, membershipOf(group), store.declare(), options)}
}

// A topN is the arguments of a top-N, without their types.
type topN struct {
	kind  string
	n     int
	order rank.Order
	ranks bool
	entry *types.Type
}

// spec returns that of an operator whose input is a stream, or the changes of members.
func (t topN) spec(s *step, name string, in flow, group, id *types.Type) rank.Spec {
	return rank.Spec{
		Name: name, N: int64(t.n), Order: s.ordering(t.n, t.order), Entry: t.entry, Ranks: t.ranks,
		Rows: s.storeFor(name+"/rows", in), Group: anyKey(group), ID: anyKey(id),
	}
}

// claim gives s the store of the results.
func (t topN) claim(s *step, store declaration, in flow) table.Spec {
	if store.value.Go != in.shape().Value.Go {
		in.codec = nil
	}
	return store.claim(s, in.codec)
}

func (t topN) records(in flow, store declaration, options []Option) relation {
	s := newStep(in.graph, t.kind, options)
	results := t.claim(s, store, in)
	return s.keepTop(in, results, t.spec(s, store.name, in, in.shape().Key.Type, types.Int64).Records)
}

func (t topN) rows(in relation, m membership, store declaration, options []Option) relation {
	s := newStep(in.graph, t.kind, options)
	s.need(m.keyOf != nil, "group")
	members := s.members(in, m)
	results, spec := t.claim(s, store, members), t.spec(s, store.name, members, m.group, m.id)
	spec.Retracts = true
	return s.keepTop(members, results, spec.Changes)
}

func (s *step) keepTop(in flow, results table.Spec, build func(*task.Op, task.Shape, table.Table) task.Consumer) relation {
	// Each write changes its row, but the record cache can merge two that undo each other.
	results.OnChange, results.MergedOnChange = false, true
	return s.keep(in, results, func(o *task.Op, rows table.Table) task.Consumer {
		return build(o, changesOf(results.Key, results.Value), rows)
	})
}
