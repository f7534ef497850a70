package graph

import (
	"cmp"

	"github.com/millrace-streams/millrace/internal/coding"
)

// checkPartitioning refuses an operator that matches the keys of topics which
// encode them differently. A topic is partitioned by the bytes of its keys, so
// their equal keys are not in the same partitions.
func (n *Node) checkPartitioning() error {
	call := cmp.Or(n.Owner, n)
	if !call.Stateful {
		return nil
	}
	var earlier []*Node
	for _, e := range n.Inputs {
		sources := e.keySources(map[*Node]bool{})
		for _, a := range earlier {
			for _, b := range sources {
				if !coding.Same(a.Source.Codecs.Key, b.Source.Codecs.Key) {
					return call.buildError(
						"its inputs are not co-partitioned: topic %q (read at %s) and topic %q (read at %s) have different KeyCodecs, so one key has two partitions; give them the same KeyCodec, or compute the keys of one with Topic.Key or Rekey",
						a.Source.Topic, a.Site, b.Source.Topic, b.Site)
				}
			}
		}
		earlier = append(earlier, sources...)
	}
	return nil
}

// keySources returns the sources whose records' own keys e carries. It leaves out
// global tables, which are not partitioned, and the far side of an earlier join,
// which has been checked against the near side.
func (e *Edge) keySources(seen map[*Node]bool) (sources []*Node) {
	n := e.From
	if seen[n] || n.Rekeys || e.Rekeyed {
		return nil
	}
	seen[n] = true
	if in := n.Source; in != nil && !in.Keyed && !in.Global && in.Codecs.Key != nil {
		return []*Node{n}
	}
	for _, in := range n.Inputs {
		if sources = append(sources, in.keySources(seen)...); n.Stateful && len(sources) > 0 {
			break
		}
	}
	return sources
}
