package graph

import "slices"

// interleaved returns the nodes that must pass their records on one at a time.
//
// An operator normally handles a whole batch before the next one sees any of it. That
// shows only where records go separate ways from a node and meet again, in an operator
// or in a topic: one way would deliver the whole batch first.
func interleaved(nodes []*Node) map[*Node]bool {
	// A node stands for itself, but all the writers of a topic for the first.
	writers, reaches, marked := map[string]*Node{}, map[*Node]map[*Node]bool{}, map[*Node]bool{}
	for _, n := range nodes {
		if writers[n.Sink] == nil || n.Sink == "" {
			writers[n.Sink] = n
		}
		reaches[n] = map[*Node]bool{writers[n.Sink]: true}
	}
	for _, n := range slices.Backward(nodes) {
		for _, e := range n.Inputs {
			up := e.From
			for down := range reaches[n] {
				marked[up] = marked[up] || reaches[up][down]
				reaches[up][down] = true
			}
			// A table may be looked up through the ones that it is computed from.
			if marked[n] && n.Table && up.Table && !e.Shuffled {
				marked[up] = true
			}
		}
	}
	return marked
}
