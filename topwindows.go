package millrace

import (
	"slices"

	"github.com/millrace-streams/millrace/internal/coding"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/op/rank"
	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/types"
)

// RankWindowRows is [RankRows] for the results of windows. It ranks the keys of each group
// in each window, and emits the n best once, when the window has closed, stamped with its
// last millisecond. It then drops the window's rows.
func RankWindowRows[K, G comparable, V any](t Table[Windowed[K], V], group func(K, V) G, n int, order Ordering[V], options ...Option) Table[Ranked[Windowed[G]], Entry[K, V]] {
	top := topN{kind: "RankWindowRows", n: n, order: order.fields, ranks: true, entry: types.Of[Entry[K, V]]()}
	return Table[Ranked[Windowed[G]], Entry[K, V]]{rel: top.windows(t.rel, windowMembership(group), types.Of[Ranked[Windowed[G]]](), options)}
}

// TopWindowRows is [RankWindowRows] without the ranks.
func TopWindowRows[K, G comparable, V any](t Table[Windowed[K], V], group func(K, V) G, n int, order Ordering[V], options ...Option) Table[Member[Windowed[G], K], V] {
	top, m := topN{kind: "TopWindowRows", n: n, order: order.fields, entry: types.Of[Entry[K, V]]()}, windowMembership(group)
	return Table[Member[Windowed[G], K], V]{rel: top.windows(t.rel, m, m.member, options)}
}

func windowMembership[K, G comparable, V any](group func(K, V) G) membership {
	m := membership{member: types.Of[Member[Windowed[G], K]](), group: types.Of[Windowed[G]](), id: types.Of[K]()}
	if group != nil {
		m.keyOf = func(member, k, v types.Ptr) {
			w := (*Windowed[K])(k)
			*(*Member[Windowed[G], K])(member) = Member[Windowed[G], K]{Windowed[G]{group(w.Key, *(*V)(v)), w.Start, w.End}, w.Key}
		}
	}
	return m
}

func (t topN) windows(in relation, m membership, key *types.Type, options []Option) relation {
	s := newStep(in.graph, t.kind, options)
	s.need(m.keyOf != nil, "group")
	s.Stateful, s.Waits = true, true
	sources := sourcesOf(in.node)
	if len(sources) == 0 {
		s.buildError("it cannot tell when the windows of %q close; call it on an aggregation in windows of event time, or on a filter, mapping or join of one", in.lineage)
	}
	name, members := s.ownStore(in.lineage+"-top"), s.members(in, m)
	spec := rank.Windows{
		Spec: t.spec(s, name, members, m.group, m.id), Linger: sources.linger(),
		EndExcluded: slices.ContainsFunc(sources, (*windowSource).ExcludesEnd),
	}
	spec.Retracts = !emitsOnce(in.node)
	if c, err := coding.State(t.entry); err == nil {
		s.graph.Serve(&queryable.Store{Name: name, Kind: queryable.List, Key: spec.Group, Value: t.entry, Codec: c})
	}
	shape, codec := changesOf(anyKey(key), t.entry), types.Codec(nil)
	if !t.ranks {
		shape.Value, codec = in.shape().Value, in.codec
	}
	out := s.pipe(members, shape, spec.Build)
	out.lineage = name
	return relation{flow: out.with(codec), wantOld: func() {}}
}

// emitsOnce reports whether a table of windows emits each of its rows only once.
func emitsOnce(n *graph.Node) bool {
	for n != nil && n.Windows == nil && len(n.Inputs) == 1 {
		n = n.Inputs[0].From
	}
	if n == nil {
		return false
	}
	w, isSource := n.Windows.(*windowSource)
	return isSource && w.Final()
}

// RankWindows returns the n best values of each key in each window, best first, by the
// rules of [AggregateWindows]. It sets the store's Merge itself. Of two values that the order
// ties, the one with the lower encoding is better.
func RankWindows[K comparable, V any](s Stream[K, V], windows Windows, n int, order Ordering[V], store WindowStore[K, []V], options ...WindowOption) (results Table[Windowed[K], []V], late Stream[K, V]) {
	list := rank.List{N: n, Order: order.fields, Insert: func(slice types.Ptr, at int, v types.Ptr, n int) {
		best := append(*(*[]V)(slice), *(*V)(v))
		copy(best[at+1:], best[at:])
		best[at] = *(*V)(v)
		*(*[]V)(slice) = best[:min(len(best), n)]
	}}
	results.rel, late.flow = rankWindows(s.flow, types.Of[Windowed[K]](), windows, list, store.declaration(), options)
	return results, late
}

func rankWindows(in flow, windowed *types.Type, windows Windows, list rank.List, store declaration, options []WindowOption) (results relation, late flow) {
	s := newStep(in.graph, "RankWindows", options)
	list.Order, list.Value = s.ordering(list.N, list.Order), in.shape().Value
	list.Codec = stateCodec(s, list.Value, nil, in.codec)
	var f folding
	f.add, store.merge = list.Folds(store.value)
	spec, fold := s.fold(in, store, f)
	return s.aggregateWindows(in, windowed, windows, spec, fold, nil)
}
