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
	mixed := slices.ContainsFunc(n.Inputs, func(e *Edge) bool {
		return e.Shuffled || e.From.group != n.Inputs[0].From.group
	})
	for _, e := range n.Inputs {
		e.Shuffled = e.Shuffled || e.From.group.source && (n.Stateful || mixed)
	}

	// Joining an input's group would close a cycle if that group also reaches n
	// through a shuffle.
	var homes []*group
	for _, e := range n.Inputs {
		home := e.From.group
		e.Shuffled = slices.ContainsFunc(n.Inputs, func(other *Edge) bool {
			return other == e && e.Shuffled || other.From.group == home && other.Shuffled || g.reaches(home, other.From.group)
		})
		if !e.Shuffled {
			homes = append(homes, home)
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
