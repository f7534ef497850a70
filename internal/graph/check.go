package graph

import (
	"errors"
	"slices"
)

func (g *Graph) check() error {
	buildErrors := slices.Clone(g.buildErrors)
	if len(g.nodes) == 0 {
		buildErrors = append(buildErrors, errors.New("millrace: the topology is empty; start it with Read or ReadTable"))
	}
	for _, n := range g.nodes {
		if n.Check != nil {
			if err := n.Check(); err != nil {
				buildErrors = append(buildErrors, n.buildError("%w", err))
			}
		}
		if err := n.checkPartitioning(); err != nil {
			buildErrors = append(buildErrors, err)
		}
		for _, e := range n.Inputs {
			if source := e.From.Unwatermarked(); n.Waits && !e.SideInput && source != nil {
				buildErrors = append(buildErrors, n.buildError(
					"it waits for event time to pass, but topic %q (read at %s) declares no Watermark; set it to millrace.InOrder() if each partition is in time order, or to millrace.MaxDelay(d) if records can be up to d out of order",
					source.Source.Topic, source.Site))
			}
		}
	}
	for _, n := range g.nodes {
		if n.Source != nil && n.Source.Global && !n.consumed {
			buildErrors = append(buildErrors, n.buildError("the global table of topic %q is never joined, so nothing would keep its rows; join it or remove it", n.Source.Topic))
		}
	}
	for _, out := range g.outputs {
		if n := g.reader(out.Topic); n != nil {
			buildErrors = append(buildErrors, n.buildError("topic %q is also written at %s; use the stream or table that is written there directly", out.Topic, out.Site))
		}
	}
	return errors.Join(buildErrors...)
}
