package millrace

import (
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/op/order"
	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// SortByTime returns each key's records in the order of their event times. It holds a
// record until the watermark has passed it, so the stream needs a [Watermark].
//
// Records with the same time keep the order that they have in their source partition,
// and those of several partitions are in the same order in every replay. A record that is
// below its own partition's watermark is late: it is counted, and goes to the second result.
func (s Stream[K, V]) SortByTime(options ...Option) (sorted, late Stream[K, V]) {
	sorted.flow, late.flow = s.flow.sortByTime(options)
	return sorted, late
}

func (f flow) sortByTime(options []Option) (sorted, late flow) {
	s := newStep(f.graph, "SortByTime", options)
	s.Transient = true
	in := s.sortInput(f, s.ownStore(f.lineage+"-sorted"))
	s.serve(in.records, queryable.List)
	sorted = s.pipe(f, f.shape(), func(o *task.Op, out *task.Outlet) task.Consumer {
		return order.Sort(o, in.spec(), out, o.Outlet(in.late.port))
	})
	return sorted.with(f.codec), in.late
}

// A sortedInput is the input of an operator that takes each key's records in time order.
type sortedInput struct {
	node    *graph.Node
	records state.Schema
	late    flow
}

// sortInput makes s such an operator, with a store for the records of f that wait.
func (s *step) sortInput(f flow, store string) sortedInput {
	s.Stateful, s.Waits = true, true
	late := s.output(f, f.shape()).with(f.codec)
	late.secondary = true
	return sortedInput{s.Node, s.storeFor(store, f), late}
}

// serve lets queries read a store that s has for itself.
func (s *step) serve(rows state.Schema, kind queryable.Kind) {
	s.graph.Serve(&queryable.Store{Name: rows.Name, Kind: kind, Key: rows.Key, Value: rows.Value, Codec: rows.Codec})
}

// spec may be called once the topology has been placed.
func (in sortedInput) spec() order.Spec {
	return order.Spec{Schema: in.records, HashTies: routeInto(in.node, map[*graph.Node]route{}).races}
}

// A route is what lies between the sources and an operator.
type route struct {
	shuffled bool

	// races says that records with one key, which stem from one source record or from
	// none, can take separate ways or be made in any order.
	races bool
}

func routeInto(n *graph.Node, known map[*graph.Node]route) route {
	r, ok := known[n]
	if ok {
		return r
	}
	inputs, spread := 0, false
	for _, e := range n.Inputs {
		if e.Lookup {
			continue
		}
		up := routeInto(e.From, known)
		inputs, spread = inputs+1, spread || up.shuffled
		r.shuffled = r.shuffled || up.shuffled || e.Shuffled
		r.races = r.races || up.races || up.shuffled && (e.From.Rekeys || e.Rekeyed)
	}
	r.races = r.races || inputs > 1 && (n.Stateful || spread)
	known[n] = r
	return r
}
