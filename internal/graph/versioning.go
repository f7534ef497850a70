package graph

import "fmt"

// VersioningEnd says where and why the nearest versioned table that n's rows
// come from stopped being so. It is empty if there is none, or n is versioned.
func (n *Node) VersioningEnd() string {
	end := n.versioningEnd()
	if end == nil {
		return ""
	}
	why := "whose table keeps one value for each key"
	switch {
	case len(end.Inputs) > 1:
		why = "which joins only the newest rows"
	case end.Table:
	case end.Rekeys:
		why = "which groups only the newest rows"
	default:
		why = "which makes a stream of the table"
	}
	return fmt.Sprintf("versioning ends at %s, %s", end.Label(), why)
}

func (n *Node) versioningEnd() *Node {
	seen := map[*Node]bool{}
	for queue := []*Node{n}; len(queue) > 0 && !n.Versioned; queue = queue[1:] {
		at := queue[0]
		for i, e := range at.Inputs {
			switch {
			case seen[e.From], i > 0 && !at.Table && at.Owner == nil && e.From.Table:
				// A stream does not come from a table that it only looks up.
			case e.From.Versioned && at.Owner != nil:
				return at.Owner
			case e.From.Versioned:
				return at
			default:
				seen[e.From] = true
				queue = append(queue, e.From)
			}
		}
	}
	return nil
}
