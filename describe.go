package millrace

import "github.com/millrace-streams/millrace/internal/graph"

// Describe returns the topology as text for people to read: its stages, the
// shuffles between them, its stores and topics, which tables are versioned and
// why one stopped being so, and any mistakes. The wording may change.
func (t *Topology) Describe() string { return (*graph.Graph)(t).Describe() }

// Mermaid returns the topology as a Mermaid flowchart. Names are escaped, so
// they show as the text that they are.
func (t *Topology) Mermaid() string { return (*graph.Graph)(t).Mermaid() }
