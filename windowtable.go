package millrace

import (
	"slices"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/op"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// A windowSource is what the operators downstream know of a windowed aggregation.
type windowSource struct {
	op.Windowing
	panes any // a *task.Port, of types that the graph does not know
}

// windowSources are the aggregations that a table's rows come from.
type windowSources []*windowSource

// sourcesOf looks upstream from a table for windows that the watermark closes. It
// stops at another store, whose rows outlive their windows.
func sourcesOf(n *graph.Node) (sources windowSources) {
	switch w := n.Windows.(type) {
	case windowSources:
		return w
	case *windowSource:
		if w.ByEventTime() {
			return windowSources{w}
		}
	case nil:
		if n.Table && !n.Rekeys && len(n.Stores) == 0 {
			for _, e := range n.Inputs {
				sources = append(sources, sourcesOf(e.From)...)
			}
		}
	}
	return sources
}

// linger is how far past a window's end the watermark is when it has closed in all.
func (sources windowSources) linger() (linger int64) {
	for _, w := range sources {
		linger = max(linger, w.Linger())
	}
	return linger
}

func (sources windowSources) retention() (retention int64) {
	for _, w := range sources {
		retention = max(retention, w.Retention)
	}
	return retention
}

// ender returns what reads the end of a window.
func (Windowed[K]) ender() func(Windowed[K]) int64 {
	return func(w Windowed[K]) int64 { return w.End.UnixMilli() }
}

// SuppressUntilClose holds back a windowed table's updates, and emits each
// window's last once nothing can change it, with that update's timestamp. A window
// that ends up deleted emits nothing. It is for tables that are filtered, mapped
// or joined after [EveryUpdate] or a trigger; an aggregation with neither emits
// final results already, and more cheaply.
func SuppressUntilClose[K comparable, V any](t Table[Windowed[K], V], options ...Option) Table[Windowed[K], V] {
	s := newStep(t.flow.graph, "SuppressUntilClose", options)
	if w, ok := t.flow.node.Windows.(*windowSource); ok && w.Final() {
		return t
	}
	sources := sourcesOf(t.flow.node)
	switch {
	case len(sources) == 0:
		s.buildError("it cannot tell when the windows of %q close; call it on an aggregation in windows of event time, or on a filter, mapping or join of one", t.flow.lineage)
		return t
	case slices.ContainsFunc(sources, func(w *windowSource) bool { return w.Kind == op.Sessions && w.Stamp == op.StampEarliest }):
		s.buildError("it cannot hold the watermark back for sessions with StampEarliest; leave that option out")
	}
	s.Stateful, s.Waits, s.Windows = true, true, sources
	results := op.WindowResults[Windowed[K], V]{
		Schema: schemaOf[Windowed[K], V](s, s.ownStore(t.flow.lineage+"-closed"), nil, t.codec),
		End:    Windowed[K]{}.ender(), Linger: sources.linger(),
	}
	out := pipe(s, t.flow, func(o *task.Op, out *task.Outlet[Windowed[K], op.Change[V]]) task.Emit[Windowed[K], op.Change[V]] {
		return results.Suppress(o, sources.hold(), out)
	})
	out.lineage = results.Schema.Name
	return Table[Windowed[K], V]{flow: out, codec: t.codec, wantOld: func() {}}
}

// hold returns, for one task, the function that gives the lowest timestamp of a
// window that is still held at a watermark.
func (sources windowSources) hold() func(int64) int64 {
	linger := sources.linger()
	own := make([]op.Windowing, len(sources)) // a grid remembers its last day
	for i, w := range sources {
		own[i] = w.Windowing
	}
	return func(watermark int64) int64 {
		hold := watermark
		for i := range own {
			w := &own[i]
			hold = min(hold, w.Earliest(state.Add(watermark, w.Linger()-w.Lateness-linger)))
		}
		return hold
	}
}

// retained returns t with rows that s can look up, if t is windowed. An
// aggregation drops a window as it closes, which may be before the other input
// of s has come as far, so s gets a copy that waits for both.
func retained[K comparable, V, In any](s *step, t Table[K, V], other flow[K, In], store string) (Table[K, V], bool) {
	sources := sourcesOf(t.flow.node)
	var key K
	w, ok := any(key).(interface{ ender() func(K) int64 })
	if !ok || len(sources) == 0 {
		return t, false
	}
	copier := s.helper("Retain")
	copier.Stateful, copier.Waits, copier.Windows = true, true, sources
	results := op.WindowResults[K, V]{
		Schema: schemaOf[K, V](s, copier.ownStore(store), nil, t.codec),
		End:    w.ender(), Linger: max(sources.linger(), sourcesOf(other.node).linger()) + sources.retention(),
	}
	in := connect(copier, t.flow)
	connect(copier, other)
	copier.Inputs[1].SideInput, copier.Inputs[1].Lookup = true, true
	kept := Table[K, V]{
		flow: output[K, op.Change[V]](copier, t.flow), codec: t.codec,
		view: new(task.Slot[op.View[K, V]]), storeOwners: []*graph.Node{copier.Node}, wantOld: func() {},
	}
	kept.flow.lineage = store
	copier.Build = func(o *task.Op) {
		emit, view := results.Retain(o, kept.flow.port.In(o.Task))
		*kept.view.In(o.Task) = view
		in.Subscribe(o.Task, emit)
	}
	copier.add()
	return kept, true
}

// checkRetention reports a stream that looks up results which are gone as soon
// as they are made.
func (s *step) checkRetention(sources windowSources, table string) {
	if sources.retention() == 0 && !slices.ContainsFunc(sources, func(w *windowSource) bool { return !w.Final() }) {
		s.buildError("the windows of %q are dropped as they are emitted, so a lookup would miss them; give their store a Retention", table)
	}
}
