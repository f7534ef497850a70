package graph

// RefusesKeyless reports whether records with no key can come to n on an edge,
// and n cannot take them.
func (n *Node) RefusesKeyless(e *Edge) bool { return n.needsKeys(e) && e.keyless(map[*Node]bool{}) }

func (n *Node) needsKeys(e *Edge) bool {
	return n.Stateful && !n.joinsGlobal() && !e.Wire.Broadcast && (n.IgnoresKeys == nil || !n.IgnoresKeys())
}

// keyless reports whether e can carry records with no key. A table's source has none.
func (e *Edge) keyless(seen map[*Node]bool) bool {
	n := e.From
	if seen[n] || n.Rekeys || e.Rekeyed {
		return false
	}
	seen[n] = true
	if in := n.Source; in != nil {
		return !in.Table && !in.ValueKeyed && in.Types.Key.Size() > 0
	}
	for _, in := range n.Inputs {
		if !n.needsKeys(in) && in.keyless(seen) {
			return true
		}
	}
	return false
}
