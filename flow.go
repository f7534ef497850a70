package millrace

import (
	"cmp"
	"reflect"
	"strings"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// A flow is an output of an operator: a Stream without its types, or a Table's changes.
// The exported functions are generic only so that the compiler checks their arguments.
// Each describes its types, wraps the user's functions, and calls one that is not.
type flow struct {
	graph *graph.Graph
	node  *graph.Node
	port  *task.Port

	// codec is that of the topic or store that the values came from, or nil.
	codec types.Codec

	// newStage says that a stateful operator must not take it in the stage that it is in.
	newStage bool

	// rekeyed says that these keys are not the ones that the operator's inputs
	// have, though those of its other outputs may be.
	rekeyed bool

	// secondary says that it is what the operator has set apart from its results.
	secondary bool

	// late is set on the result of a join with a table.
	late *lateLookups

	// lineage is the nearest topic or store upstream. State that the user has not
	// named is named after it, so that no edit elsewhere can rename it.
	lineage string
}

// shape returns the types of its records. Those of the zero flow serve to find more build errors.
func (f flow) shape() task.Shape {
	if f.port == nil {
		return task.Shape{Key: types.Int64Key, Value: types.Int64}
	}
	return f.port.Shape
}

// with returns the flow with another codec.
func (f flow) with(c types.Codec) flow {
	f.codec = c
	return f
}

// changesOf returns the Shape of a table's changes.
func changesOf(key *types.Key, value *types.Type) task.Shape {
	return task.Shape{Key: key, Value: value, Table: true}
}

// output returns a new output of s, with the lineage of from.
func (s *step) output(from flow, shape task.Shape) flow {
	s.Table = s.Table || shape.Table
	return flow{graph: s.graph, node: s.Node, port: &task.Port{Shape: shape}, lineage: from.lineage}
}

// connect makes f the next input of s. If s is Stateful, each record comes to
// the task that owns its key.
func (s *step) connect(f flow) *task.Wire {
	w := &task.Wire{From: f.port}
	if f.port != nil {
		f.port.Connected = true
	}
	input := &graph.Edge{From: f.node, Wire: w, Rekeyed: f.rekeyed, Keyed: s.Stateful, Clocked: s.Waits || s.clocked, NewStage: f.newStage}
	if !input.Keyed { // Otherwise s reports such a key once, for its store.
		_, input.BadKey = keyOf(f.shape().Key.Type)
	}
	input.Secondary = f.secondary || f.node != nil && f.node.Table && !f.shape().Table
	s.Inputs = append(s.Inputs, input)
	w.RefusesKeyless = func() (string, bool) { return cmp.Or(s.Owner, s.Node).Label(), s.RefusesKeyless(input) }
	return w
}

// pipe adds s with one input, and the output that build's Consumer sends to.
func (s *step) pipe(from flow, shape task.Shape, build func(o *task.Op, out *task.Outlet) task.Consumer) flow {
	in, out := s.connect(from), s.output(from, shape)
	s.Build = func(o *task.Op) { in.Subscribe(o, build(o, o.Outlet(out.port))) }
	s.add()
	return out
}

// keyOf returns the Key of t, which a store or a shuffle may yet refuse. Its partition
// depends on the type alone, so any two inputs with one key type are co-partitioned.
func keyOf(t *types.Type) (*types.Key, error) {
	key, err := types.KeyOf(t)
	if isWindowed(t) || isOwn(t.Go, "Member") || isOwn(t.Go, "Ranked") || isOwn(t.Go, "Pair") {
		// A key's windows, members and so on stay in the task that owns the key.
		owner, _ := keyOf(types.For(t.Go.Field(0).Type))
		key = key.PartitionedBy(0, owner)
	}
	return key, err
}

// isWindowed reports whether t is a [Windowed].
func isWindowed(t *types.Type) bool { return isOwn(t.Go, "Windowed") }

// isOwn reports whether t is an instance of the named generic type of this package.
func isOwn(t reflect.Type, name string) bool {
	return t.PkgPath() == packagePath && strings.HasPrefix(t.Name(), name+"[")
}

// anyKey is keyOf for keys that need not be stored.
func anyKey(t *types.Type) *types.Key {
	key, _ := keyOf(t)
	return key
}

// keyOf returns the Key of t for a store of s.
func (s *step) keyOf(t *types.Type) *types.Key {
	key, err := keyOf(t)
	if err != nil {
		s.buildError("%w", err)
	}
	return key
}
