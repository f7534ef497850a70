package graph

import (
	"fmt"
	"slices"

	"github.com/millrace-streams/millrace/internal/schema"
)

// checkLookups refuses a backfill whose rows would be looked up in what a new topic
// feeds. It runs before that topic is read, so they would find nothing.
func (u *upgrade) checkLookups(n *Node, d schema.Dataset, c subgraph) {
	for _, e := range slices.Concat(c.tables, c.edges) {
		to := u.consumer(e)
		if e.SideInput || to.Owner != nil || !e.replayable() && len(u.trace(e.From).tables) == 0 {
			continue
		}
		for _, side := range to.Inputs {
			if source := side.From.ancestor(false, u.isNewSource); side.SideInput && source != nil {
				u.refuse(n, d, fmt.Sprintf("would be filled through %s before the new %s is read, so the saved rows would find nothing there", to.Label(), source.describe()),
					"add that topic as a table in an edit of its own, and the rest once it has read the topic")
			}
		}
	}
}

// isNewSource reports whether n reads a topic of which nothing is saved.
func (u *upgrade) isNewSource(n *Node) bool {
	return n.Source != nil && !slices.Contains(u.Read, n.Source.Topic) &&
		!slices.ContainsFunc(u.nodes, func(down *Node) bool { return u.resumes(down) && down.Follows(n) })
}
