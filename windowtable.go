package millrace

import (
	"slices"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/op/table"
	"github.com/millrace-streams/millrace/internal/op/window"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// A windowSource is what the operators downstream know of a windowed aggregation.
type windowSource struct {
	window.Windowing
	panes *task.Port
}

// windowSources are the aggregations that a table's rows come from.
type windowSources []*windowSource

// sourcesOf looks upstream from a table for windows that the watermark closes. It
// stops at another store, whose rows outlive their windows.
func sourcesOf(n *graph.Node) (sources windowSources) {
	if n == nil { // of a zero Stream or Table
		return nil
	}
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

// await says that an operator takes a row to be final once its window would have closed. Only
// a session can outgrow the bounds of a row.
func (sources windowSources) await() {
	for _, w := range sources {
		w.Awaited = w.Merges()
	}
}

func (sources windowSources) retention() (retention int64) {
	for _, w := range sources {
		retention = max(retention, w.Retention)
	}
	return retention
}

// SuppressUntilClose holds back a windowed table's updates, and emits each
// window's last once nothing can change it, with that update's timestamp. A window
// that ends up deleted emits nothing. It is for tables that are filtered, mapped
// or joined after [EveryUpdate] or a trigger; an aggregation with neither emits
// final results already, and more cheaply.
func SuppressUntilClose[K comparable, V any](t Table[Windowed[K], V], options ...Option) Table[Windowed[K], V] {
	return Table[Windowed[K], V]{rel: t.rel.suppressUntilClose(options)}
}

func (t relation) suppressUntilClose(options []Option) relation {
	s := newStep(t.graph, "SuppressUntilClose", options)
	if w, ok := t.node.Windows.(*windowSource); ok && w.Final() {
		return t
	}
	sources := sourcesOf(t.node)
	switch {
	case len(sources) == 0:
		s.buildError("it cannot tell when the windows of %q close; call it on an aggregation in windows of event time, or on a filter, mapping or join of one", t.lineage)
		return t
	case slices.ContainsFunc(sources, func(w *windowSource) bool { return w.Merges() && w.Stamp == window.StampEarliest }):
		s.buildError("it cannot hold the watermark back for sessions with StampEarliest; leave that option out")
	}
	sources.await()
	s.Stateful, s.Waits, s.Windows = true, true, sources
	shape := t.shape()
	results := window.Results{Schema: schemaOf(s, s.ownStore(t.lineage+"-closed"), shape.Key.Type, shape.Value, nil, t.codec), Linger: sources.linger()}
	out := s.pipe(t.flow, shape, func(o *task.Op, out *task.Outlet) task.Consumer { return results.Suppress(o, sources.hold(), out) })
	out.lineage = results.Schema.Name
	return relation{flow: out.with(t.codec), wantOld: func() {}}
}

// hold returns, for one task, the function that gives the lowest timestamp of a
// window that is still held at a watermark.
func (sources windowSources) hold() func(int64) int64 {
	linger := sources.linger()
	own := make([]window.Windowing, len(sources)) // a grid remembers its last period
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
func (s *step) retained(t relation, other flow, store string) (relation, bool) {
	sources, shape := sourcesOf(t.node), t.shape()
	if !isWindowed(shape.Key.Type) || len(sources) == 0 {
		return t, false
	}
	sources.await()
	copier := s.helper("Retain")
	copier.Stateful, copier.Waits, copier.Windows = true, true, sources
	results := window.Results{
		Schema: schemaOf(s, copier.ownStore(store), shape.Key.Type, shape.Value, nil, t.codec),
		Linger: max(sources.linger(), sourcesOf(other.node).linger()) + sources.retention(),
	}
	in := copier.connect(t.flow)
	copier.connect(other)
	copier.Inputs[1].SideInput, copier.Inputs[1].Lookup = true, true
	kept := relation{
		flow: copier.output(t.flow, shape).with(t.codec),
		view: new(task.Slot[table.View]), storeOwners: copier.self, wantOld: func() {},
	}
	kept.lineage = store
	copier.Build = func(o *task.Op) {
		consume, view := results.Retain(o, o.Outlet(kept.port))
		*kept.view.In(o.Task) = view
		in.Subscribe(o, consume)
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
