// Package graph holds a topology without its types: the operators, the edges
// between them, and the stages that shuffles cut them into.
package graph

import (
	"slices"

	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/schema"
	"github.com/millrace-streams/millrace/internal/task"
)

// A Graph is a topology.
type Graph struct {
	Topology any // the *millrace.Topology that holds it

	// SkipsFailures says that the failure policy lets a task go on.
	SkipsFailures bool

	nodes       []*Node // upstream first
	buildErrors []error
	stores      map[string]*Node
	named       []*queryable.Store
	outputs     []*Output

	policy  task.Policy
	catalog schema.Catalog
	codecs  task.Codecs

	noBackfill []string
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

// AddError records an error in the user's call that made n. All are reported
// together when the topology is planned.
func (g *Graph) AddError(n *Node, format string, args ...any) {
	g.buildErrors = append(g.buildErrors, n.buildError(format, args...))
}

// Add appends n, whose Inputs are set, and decides which of them are shuffled.
func (g *Graph) Add(n *Node) {
	if n.Source != nil {
		if other := g.reader(n.Source.Topic); other != nil {
			g.AddError(n, "topic %q is already read at %s; read it once and use the result twice", n.Source.Topic, other.Site)
		}
	}
	for _, e := range n.Inputs {
		if !slices.Contains(g.nodes, e.From) {
			g.AddError(n, "an input was not made in this topology; pass only streams and tables that come from the same NewTopology")
			n.Inputs = nil
		}
	}
	g.place(n)
	g.nodes = append(g.nodes, n)
}

// Withdraw takes n out, to be added again with more Inputs. It reports false if
// another node already reads from n.
func (g *Graph) Withdraw(n *Node) bool {
	if g.consumed(n) {
		return false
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
		g.AddError(n, "the store name %q is already used at %s; %s", store, other.Site, remedy)
		return
	}
	if g.stores == nil {
		g.stores = map[string]*Node{}
	}
	g.stores[store] = n
	n.Stores = append(n.Stores, store)
}

// Serve records a store that the user has named, which queries may read.
func (g *Graph) Serve(s *queryable.Store) { g.named = append(g.named, s) }

// SetPolicy sets the failure policy.
func (g *Graph) SetPolicy(p task.Policy) { g.policy = p }
