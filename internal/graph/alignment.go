package graph

import "slices"

// groupSources gives the same Group to the source stages that feed a waiting operator.
func (p *Plan) groupSources() {
	for _, s := range p.Stages {
		s.Group = s.ID
	}
	for _, n := range p.nodes {
		if !n.Waits {
			continue
		}
		var groups []int
		for _, source := range n.sources() {
			groups = append(groups, p.stage[source].Group)
		}
		for _, s := range p.Stages {
			if slices.Contains(groups, s.Group) {
				s.Group = groups[0]
			}
		}
	}
}

// sources returns the readers that n's output watermark depends on.
func (n *Node) sources() []*Node {
	return slices.DeleteFunc(n.upstream(true), func(up *Node) bool { return up.Source == nil })
}

// covered returns the other inputs of n that have no source that e lacks.
func (n *Node) covered(e *Edge) (inputs []int) {
	for i, other := range n.Inputs {
		if other == e || other.SideInput {
			continue
		}
		own := e.From.sources()
		if !slices.ContainsFunc(other.From.sources(), func(source *Node) bool { return !slices.Contains(own, source) }) {
			inputs = append(inputs, i)
		}
	}
	return inputs
}

// Locate returns the stage of n, and its index among the stage's Nodes.
func (p *Plan) Locate(n *Node) (*Stage, int) { return p.stage[n], slices.Index(p.stage[n].Nodes, n) }

// Timely reports whether n, or something downstream, acts on its watermark.
func (p *Plan) Timely(n *Node) bool { return n.Waits || p.timely[n] }
