package millrace

import (
	"cmp"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/op"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/typeinfo"
)

// A flow is an output of an operator: what a Stream and a Table have in common.
type flow[K comparable, V any] struct {
	graph *graph.Graph
	node  *graph.Node
	port  *task.Port[K, V]

	// scattered says that the records of one key may be in several tasks.
	scattered bool

	// rekeyed says that these keys are not the ones that the operator's inputs
	// have, though those of its other outputs may be.
	rekeyed bool

	// secondary says that it is what the operator has set apart from its results.
	secondary bool

	// late is the lateLookups of a join with a table, whose type this flow lacks.
	late any

	// lineage is the nearest topic or store upstream. State that the user has not
	// named is named after it, so that no edit elsewhere can rename it.
	lineage string
}

// output returns a new output of s, in the same tasks and lineage as from.
func output[K2 comparable, V2 any, K comparable, V any](s *step, from flow[K, V]) flow[K2, V2] {
	s.Table = s.Table || op.IsChange[V2]()
	return flow[K2, V2]{graph: s.graph, node: s.Node, port: new(task.Port[K2, V2]), scattered: from.scattered, lineage: from.lineage}
}

// connect makes f the next input of s. If s is Stateful, each record comes to
// the task that owns its key.
func connect[K comparable, V any](s *step, f flow[K, V]) *task.Edge[K, V] {
	e := &task.Edge[K, V]{From: f.port}
	if f.port != nil {
		f.port.Connected = true
	}
	input := &graph.Edge{From: f.node, Wire: e, Rekeyed: f.rekeyed, Shuffled: s.Stateful && f.needsShuffle(s)}
	input.Secondary = f.secondary || f.node != nil && f.node.Table && !op.IsChange[V]()
	s.Inputs = append(s.Inputs, input)
	e.RefusesKeyless = func() (string, bool) { return cmp.Or(s.Owner, s.Node).Label(), s.RefusesKeyless(input) }
	s.ifShuffled = append(s.ifShuffled, func() {
		var err error
		// A stateful operator reports such a key once, for its store.
		if e.Hasher, err = hasherOf[K](); err != nil && !s.Stateful {
			s.buildError("%w", err)
		}
	})
	return e
}

// needsShuffle reports whether f's records must be shuffled on their way to a
// stateful s. Besides scattered keys, that is so if s acts on a watermark that
// differs between tasks. A savepoint could not redistribute such state: windows
// that are closed in one task would be open in another.
func (f flow[K, V]) needsShuffle(s *step) bool {
	return f.scattered || (s.Waits || s.clocked) && f.node.Uneven()
}

// pipe adds s with one input, and the output that build emits to.
func pipe[K, K2 comparable, V, V2 any](s *step, from flow[K, V], build func(o *task.Op, out *task.Outlet[K2, V2]) task.Emit[K, V]) flow[K2, V2] {
	in, out := connect(s, from), output[K2, V2](s, from)
	out.scattered = from.scattered && !s.Stateful
	s.Build = func(o *task.Op) { in.Subscribe(o.Task, build(o, out.port.In(o.Task))) }
	s.add()
	return out
}

// edgeOf returns the input of a step that [pipe] has added.
func edgeOf[K comparable, V any](s *step) *task.Edge[K, V] {
	return s.Inputs[0].Wire.(*task.Edge[K, V])
}

// drain adds s with one input and no output.
func drain[K comparable, V any](s *step, from flow[K, V], build func(o *task.Op) task.Emit[K, V]) {
	pipe(s, from, func(o *task.Op, _ *task.Outlet[K, V]) task.Emit[K, V] { return build(o) })
	s.Table = false
}

// hasherOf returns what makes the hash function that partitions keys. It
// depends on the type alone, so any two inputs with one key type are
// co-partitioned.
func hasherOf[K comparable]() (func() func(K) uint32, error) {
	var key K
	if w, ok := any(key).(interface {
		hasher() (func() func(K) uint32, error)
	}); ok {
		return w.hasher()
	}
	order, err := typeinfo.OrderOf[K]()
	return func() func(K) uint32 { return typeinfo.Hasher(order) }, err
}

// orderOf returns the encoding of K in stores.
func orderOf[K comparable](s *step) typeinfo.Order[K] {
	order, err := typeinfo.OrderOf[K]()
	if err != nil {
		s.buildError("%w", err)
	}
	order.Hasher, _ = hasherOf[K]()
	return order
}

// normalizer returns what gives keys that mean the same one form, or nil if
// each has only one. A key that no store could hold needs none.
func normalizer[K comparable]() func(K) K {
	order, _ := typeinfo.OrderOf[K]()
	return order.Normalize
}
