// Package graph holds a topology without its types: the operators, the edges
// between them, and the stages that shuffles cut them into.
package graph

import (
	"fmt"
	"slices"

	"github.com/millrace-streams/millrace/internal/schema"
	"github.com/millrace-streams/millrace/internal/tap"
	"github.com/millrace-streams/millrace/internal/task"
)

// A Graph is a topology.
type Graph struct {
	Topology any // the *millrace.Topology that holds it

	nodes    []*Node // upstream first
	mistakes []error
	stores   map[string]*Node
	named    []*tap.Store
	outputs  []*Output

	policy  task.Policy
	catalog schema.Catalog
	codecs  task.Codecs
}

// Codecs returns those that the topics and stores were given.
func (g *Graph) Codecs() task.Codecs {
	if g.codecs == nil {
		g.codecs = task.Codecs{}
	}
	return g.codecs
}

// Catalog returns the layouts of the stores.
func (g *Graph) Catalog() *schema.Catalog { return &g.catalog }

// A Node is an operator.
type Node struct {
	Kind string // the function that made it
	Name string // the user's name for it, if any
	Site string // the user's file and line

	Inputs []*Edge
	Source *Input // set if it reads a topic
	Sink   string // the topic that it writes, if any
	Stores []string

	// Owner is the operator that this one was added on behalf of, if any.
	Owner *Node

	// Table says that it emits a table's updates, and Versioned that the table
	// keeps its rows over time.
	Table, Versioned bool

	// Windows is set on an operator that makes windows, for those downstream.
	Windows any

	// Rekeys says that the keys that it emits are not those of its input.
	Rekeys bool

	// Stateful says that the operator must see all the records of a key.
	Stateful bool

	// Cached says that it uses the record cache.
	Cached bool

	// Waits says that it acts on the watermark, so each input must have one.
	Waits bool

	// Holds says that it keeps its output watermark back for records that it has
	// yet to emit, so that the watermark differs from task to task.
	Holds bool

	// Ordered says that its result depends on how its inputs interleave, so their
	// sources are read in time order.
	Ordered bool

	// Check, if not nil, says what an operator that is built up over several
	// calls still lacks when the topology is planned.
	Check func() error

	// Build makes the operator in one task.
	Build func(o *task.Op)

	group *group
}

// An Edge is an input of a Node.
type Edge struct {
	From *Node
	Wire task.Wire

	// Shuffled says that the records move to the task that owns their key. Set it
	// to ask for that; [Graph.Add] sets it too where the stages need it.
	Shuffled bool

	// Rekeyed says that the keys' topic has no bearing on where the records go.
	Rekeyed bool

	// Aside says that the output watermark does not follow this input's.
	Aside bool

	// Combiner is set if the records of a shuffle can be merged on their way.
	Combiner *Combiner
}

// A Combiner merges records in the task that sends them. It is used only within a
// process, so repartition topics never depend on it.
type Combiner struct {
	// Partials is the lane of what it makes, beside that of its Edge.
	Partials task.Wire

	// Build feeds the Edge's Wire, and Partials too if combine.
	Build func(from *task.Op, combine bool)
}

// An Input is a topic that the topology reads.
type Input struct {
	Topic       string
	Types       Types
	KeyCodec    any  // the codec.Codec of its keys
	Keyed       bool // the topic computes keys
	Timed       bool // the topic computes times
	Watermarked bool
	Table       bool
	Global      bool // a table that is loaded before the streams that it joins are read

	// NewFeed is [task.NewFeed] for a runtime that does not know the types.
	NewFeed func(t *task.Task, partition string, saved []int64) task.Partition

	// NewDecoder is [task.NewDecoder] with the topic's codecs.
	NewDecoder func(t *task.Task, partition string, saved []int64) task.Decoder

	// HashedAlike says that the encoded keys hash as a shuffle hashes them.
	HashedAlike bool
}

// An Output is a topic that the topology writes.
type Output struct {
	Topic string
	Types Types
	Site  string

	// DeadLetters says that failed records go here, so its own cannot.
	DeadLetters bool

	// Box returns a task.Emit of the topic's types that calls emit, for a runtime
	// that does not know them.
	Box func(emit task.Emit[any, any]) any

	// EncodeTo is [task.EncodeTo] with the topic's codecs.
	EncodeTo func(task.Encoder) any
}

// Label names the operator in an error.
func (n *Node) Label() string {
	if n.Name != "" {
		return fmt.Sprintf("%s %q (%s)", n.Kind, n.Name, n.Site)
	}
	return fmt.Sprintf("%s (%s)", n.Kind, n.Site)
}

// Mistake records an error in the user's call that made n. All are reported
// together when the topology is planned.
func (g *Graph) Mistake(n *Node, format string, args ...any) {
	g.mistakes = append(g.mistakes, n.mistake(format, args...))
}

func (n *Node) mistake(format string, args ...any) error {
	return fmt.Errorf("millrace: %s: %s: %w", n.Site, n.Kind, fmt.Errorf(format, args...))
}

// Add appends n, whose Inputs are set, and settles which of them are shuffled.
func (g *Graph) Add(n *Node) {
	if n.Source != nil {
		if other := g.reader(n.Source.Topic); other != nil {
			g.Mistake(n, "topic %q is already read at %s; read it once and use the result twice", n.Source.Topic, other.Site)
		}
	}
	for _, e := range n.Inputs {
		if !slices.Contains(g.nodes, e.From) {
			g.Mistake(n, "an input was not made in this topology; pass only streams and tables that come from the same NewTopology")
			n.Inputs = nil
		}
	}
	g.place(n)
	g.nodes = append(g.nodes, n)
}

// Withdraw takes n out, to be added again with more Inputs. It reports false if
// another node already reads from n.
func (g *Graph) Withdraw(n *Node) bool {
	for _, other := range g.nodes {
		if slices.ContainsFunc(other.Inputs, func(e *Edge) bool { return e.From == n }) {
			return false
		}
	}
	g.nodes = slices.DeleteFunc(g.nodes, func(other *Node) bool { return other == n })
	return true
}

func (g *Graph) reader(topic string) *Node {
	for _, n := range g.nodes {
		if n.Source != nil && n.Source.Topic == topic {
			return n
		}
	}
	return nil
}

// Claim gives n the store of that name. The remedy is for a name in use.
func (g *Graph) Claim(n *Node, store, remedy string) {
	if other := g.stores[store]; other != nil && store != "" {
		g.Mistake(n, "the store name %q is already used at %s; %s", store, other.Site, remedy)
		return
	}
	if g.stores == nil {
		g.stores = map[string]*Node{}
	}
	g.stores[store] = n
	n.Stores = append(n.Stores, store)
}

// Serve records a store that the user has named, which queries may read.
func (g *Graph) Serve(s *tap.Store) { g.named = append(g.named, s) }

// Write records that n writes to a topic.
func Write[K comparable, V any](g *Graph, n *Node, topic string, codecs task.TopicCodecs[K, V]) *Output {
	n.Sink = topic
	types := TypesOf[K, V]()
	for _, out := range g.outputs {
		if out.Topic == topic {
			if out.Types != types {
				g.Mistake(n, "topic %q is written as %v here and as %v at %s; declare it once and use that", topic, types, out.Types, out.Site)
			}
			return out
		}
	}
	out := &Output{Topic: topic, Types: types, Site: n.Site}
	out.Box = func(emit task.Emit[any, any]) any {
		return func(k K, v V, m *task.Meta) { emit(k, v, m) }
	}
	out.EncodeTo = func(to task.Encoder) any { return task.EncodeTo(to, codecs) }
	g.outputs = append(g.outputs, out)
	return out
}

// SetPolicy sets the failure policy.
func (g *Graph) SetPolicy(p task.Policy) { g.policy = p }

// Unwatermarked returns a source with no watermark that n's output watermark
// depends on, or nil.
func (n *Node) Unwatermarked() *Node {
	return n.ancestor(true, func(a *Node) bool { return a.Source != nil && !a.Source.Watermarked })
}

// ancestor returns the first of n and the nodes upstream of it that matches. If
// byWatermark, it leaves out those that the watermark does not come from.
func (n *Node) ancestor(byWatermark bool, match func(*Node) bool) *Node {
	seen := map[*Node]bool{n: true}
	for queue := []*Node{n}; len(queue) > 0; queue = queue[1:] {
		if match(queue[0]) {
			return queue[0]
		}
		for _, e := range queue[0].Inputs {
			if !seen[e.From] && (!byWatermark || !e.Aside) {
				seen[e.From] = true
				queue = append(queue, e.From)
			}
		}
	}
	return nil
}

// upstream returns n and the nodes upstream of it, as ancestor visits them.
func (n *Node) upstream(byWatermark bool) (nodes []*Node) {
	n.ancestor(byWatermark, func(a *Node) bool {
		nodes = append(nodes, a)
		return false
	})
	return nodes
}

// Follows reports whether n is other or downstream of it.
func (n *Node) Follows(other *Node) bool { return slices.Contains(n.upstream(false), other) }
