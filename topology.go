package millrace

import "github.com/millrace-streams/millrace/internal/graph"

// A Topology is a graph of operators. Building one reports no errors: the
// runtime that it is handed to reports all its mistakes together, each with the
// file and line of the call. One Topology can be run any number of times.
type Topology struct{ holder }

type holder = graph.Holder

// NewTopology returns an empty Topology, which stops at the first record that fails.
func NewTopology() *Topology {
	t := new(Topology)
	t.holder = graph.New(t)
	graph.Of(t).SetPolicy(stop)
	return t
}

// Validate returns the mistakes that a runtime would report, or nil.
func (t *Topology) Validate() error {
	_, err := graph.Of(t).Plan()
	return err
}

// Describe returns the topology as text for people to read: its stages, the
// shuffles between them, its stores and topics, which tables are versioned and
// why one stopped being so, and any mistakes. The wording may change.
func (t *Topology) Describe() string { return graph.Of(t).Describe() }

// Mermaid returns the topology as a Mermaid flowchart. Names are escaped, so
// they show as the text that they are.
func (t *Topology) Mermaid() string { return graph.Of(t).Mermaid() }

func topologyOf(g *graph.Graph) *Topology {
	if g == nil {
		return nil
	}
	return g.Topology.(*Topology)
}
