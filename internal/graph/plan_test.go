package graph

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

// randomGraph also returns the edges that asked to be shuffled.
func randomGraph(seed uint64) (*Graph, map[*Edge]bool) {
	random, g, asked := rand.New(rand.NewPCG(seed, 0)), new(Graph), map[*Edge]bool{}
	var nodes []*Node
	for i := range 2 + random.IntN(24) {
		n := &Node{Kind: fmt.Sprint("node ", i)}
		if i == 0 || random.IntN(6) == 0 {
			n.Source = &Input{Topic: n.Kind, Table: random.IntN(2) == 0}
		} else {
			n.Stateful, n.Ordered = random.IntN(2) == 0, random.IntN(8) == 0
			for range 1 + random.IntN(2)*random.IntN(3) {
				e := &Edge{From: nodes[random.IntN(i)], Keyed: n.Stateful, NewStage: n.Stateful && random.IntN(3) == 0}
				n.Inputs, asked[e] = append(n.Inputs, e), e.NewStage
			}
		}
		g.Add(n)
		nodes = append(nodes, n)
	}
	return g, asked
}

func TestRandomGraphsAreCutIntoAcyclicStages(t *testing.T) {
	for seed := range uint64(2000) {
		g, asked := randomGraph(seed)
		p, err := g.Plan()
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		for _, n := range g.nodes {
			if fault := misplaced(p, n, asked); fault != "" {
				t.Fatalf("seed %d: %s %s", seed, n.Kind, fault)
			}
		}
	}
}

func misplaced(p *Plan, n *Node, asked map[*Edge]bool) string {
	stage := p.stage[n]
	switch {
	case p.Stages[stage.ID] != stage || !slices.Contains(stage.Nodes, n):
		return "is not in its stage"
	case n.Stateful && len(stage.Inputs) > 0:
		return "keeps state in a stage that is not partitioned by key"
	case len(stage.Inputs) > 1 && !stage.Ordered:
		return "is in a stage with several inputs and no order among them"
	}
	for _, e := range n.Inputs {
		switch from := p.stage[e.From]; {
		case asked[e] && !e.Shuffled:
			return "lacks a shuffle that it asked for"
		case e.Shuffled && (from.ID >= stage.ID || p.link(e.From, n) == nil):
			return "has a shuffle that does not lead downstream"
		case !e.Shuffled && from != stage:
			return "has an input in another stage and no shuffle"
		case e.Shuffled && !asked[e] && len(n.Inputs) == 1 && (!n.Stateful || len(from.Inputs) == 0):
			return "has a shuffle that it does not need"
		}
	}
	readers := map[*Stage]bool{}
	for _, up := range n.upstream(false) {
		if n.Ordered && up.Source != nil {
			if readers[p.stage[up]] = true; len(readers) > 1 || !p.stage[up].Ordered {
				return "has sources that are not read together in time order"
			}
		}
	}
	return ""
}
