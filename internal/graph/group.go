package graph

import "slices"

// A group is nodes that run in one task, joined by edges that are not shuffled.
// Groups never form a cycle, so barriers and back-pressure always have a way out.
type group struct {
	source bool // it is partitioned as a source is, not by key
}

// place puts n in a group: with its inputs where it can, so that they call it
// directly, and otherwise beyond a shuffle.
func (g *Graph) place(n *Node) {
	n.group = &group{source: n.Source != nil}
	var homes []*group
	for i, shuffled := range g.Route(n.Inputs, n.Stateful) {
		e := n.Inputs[i]
		if e.Shuffled = shuffled; !shuffled {
			homes = append(homes, e.From.group)
		}
	}
	if len(homes) == 0 {
		return
	}
	n.group = homes[0]
	for _, other := range g.nodes {
		if slices.Contains(homes, other.group) {
			other.group = n.group
		}
	}
}

// Route says which of the inputs would be shuffled if a node were added with them.
func (g *Graph) Route(inputs []*Edge, stateful bool) []bool {
	mixed := slices.ContainsFunc(inputs, func(e *Edge) bool {
		return e.Shuffled || e.From.group != inputs[0].From.group
	})
	shuffled := make([]bool, len(inputs))
	for i, e := range inputs {
		home := e.From.group
		// Joining an input's group would close a cycle if that group also reaches
		// the node through a shuffle.
		shuffled[i] = home.source && (stateful || mixed) || slices.ContainsFunc(inputs, func(other *Edge) bool {
			return other.From.group == home && other.Shuffled || g.reaches(home, other.From.group)
		})
	}
	return shuffled
}

// Uneven reports whether n's output watermark can differ between its tasks at a
// checkpoint. Beyond a shuffle it cannot: each task has the lowest of them all.
func (n *Node) Uneven() bool {
	return n.Holds || slices.ContainsFunc(n.Inputs, func(e *Edge) bool { return !e.Shuffled && !e.SideInput && e.From.Uneven() })
}

// reaches reports whether records of one group come to another through shuffles.
func (g *Graph) reaches(from, to *group) bool {
	reached := map[*group]bool{}
	for grew := true; grew; {
		grew = false
		for _, n := range g.nodes {
			for _, e := range n.Inputs {
				if up := e.From.group; e.Shuffled && !reached[n.group] && (up == from || reached[up]) {
					reached[n.group], grew = true, true
				}
			}
		}
	}
	return reached[to]
}
