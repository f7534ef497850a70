package graph

import "slices"

// A Route is how the records of a Link travel in a [Graph.DistributedPlan].
type Route int

// The routes.
const (
	// Shuffle sends each record to the task that owns its key.
	Shuffle Route = iota

	// Forward is for records that are already in the partition of their key. They
	// go to the task of the same number, and only watermarks go to the others.
	Forward

	// ForwardAny is like Forward, for a stage to which any partition will do.
	ForwardAny

	// Replicated is from a global table, which each task beyond reads for itself.
	Replicated
)

// fanout returns the number of destinations that a task sends to.
func (l *Link) fanout(tasks []int) int {
	if l.Route == ForwardAny || l.Route == Replicated {
		return 1
	}
	return tasks[l.To.ID]
}

// Global reports whether the stage reads a global table, in a [Graph.DistributedPlan].
func (s *Stage) Global() bool { return len(s.Inputs) == 1 && s.Inputs[0].Global }

// DistributedPlan is [Graph.Plan] for tasks on several machines, whose inputs are
// partitioned by key, except for the topics named in scattered. The operators
// and their state are the same; fewer records have to move. Those of the
// scattered topics that have grown have more partitions than their state has tasks.
func (g *Graph) DistributedPlan(scattered []string, grown ...string) (*Plan, error) {
	p, err := g.plan(orderedSources)
	if err != nil {
		return nil, err
	}
	own := func(in *Input) bool { return !in.Keyed && !slices.Contains(scattered, in.Topic) }
	for _, s := range p.Stages {
		s.Paired = s.Ordered
	}
	for _, n := range p.nodes {
		if sources := orderedSources(n); len(sources) > 0 && !allKeepKeys(n.Inputs, own) {
			p.stage[sources[0]].Paired = false
		}
	}
	for _, l := range p.Links {
		l.Route = p.route(l, own)
		if l.Route == ForwardAny && slices.ContainsFunc(l.To.Nodes, (*Node).joinsGlobal) &&
			slices.ContainsFunc(l.From.Inputs, func(in *Input) bool { return slices.Contains(grown, in.Topic) }) {
			l.Route = Shuffle
		}
		l.Forwardable = l.Route == Shuffle && l.mayStay(scattered)
		l.indexChannels()
	}
	return p, nil
}

func (l *Link) indexChannels() {
	index := 0
	for i := range l.Channels {
		c := &l.Channels[i]
		c.Index, c.Combined = index, l.combines(c.Edge)
		if index++; c.Combined {
			index++
		}
	}
}

// Forward takes the shuffle out of a link that is Forwardable.
func (l *Link) Forward() {
	l.Route = Forward
	l.indexChannels()
}

// mayStay reports whether each of the link's keys is in one of its senders: it carries the
// struct keys that an input comes with, or a table to a stage that is apart only to avoid a cycle.
func (l *Link) mayStay(scattered []string) bool {
	edges := l.edges()
	switch {
	case !l.To.keyed() || len(direct(edges)) < len(edges):
		return false
	case len(l.From.Inputs) == 0:
		return l.From.keyed() && !slices.ContainsFunc(edges, func(e *Edge) bool { return !e.NewStage || e.scattered() })
	}
	return !l.From.Ordered && allKeepKeys(edges, func(in *Input) bool {
		return !in.ValueKeyed && in.Shape.Key.CanFormat() && !slices.Contains(scattered, in.Topic)
	})
}

func (l *Link) edges() (edges []*Edge) {
	for _, channel := range l.Channels {
		edges = append(edges, channel.Edge)
	}
	return edges
}

// keyed reports whether each of the stage's records has to be in the task that owns its key.
func (s *Stage) keyed() bool {
	return slices.ContainsFunc(s.Nodes, func(n *Node) bool { return n.Stateful && !n.joinsGlobal() })
}

// orderedSources returns the readers whose order decides n's results, which takes
// one task to read them all unless they are co-partitioned. That price is not
// paid for what has no promised order: broadcasts, and a table join's updates on
// the way to its rows.
func orderedSources(n *Node) (sources []*Node) {
	inputs := direct(n.Inputs)
	if !n.Ordered || n.Table || len(inputs) < 2 {
		return nil
	}
	seen := map[*Node]bool{}
	for ; len(inputs) > 0; inputs = inputs[1:] {
		if from := inputs[0].From; !seen[from] {
			seen[from], inputs = true, append(inputs, direct(from.Inputs)...)
			if from.Source != nil {
				sources = append(sources, from)
			}
		}
	}
	return sources
}

// direct returns the edges that are not broadcast.
func direct(edges []*Edge) []*Edge {
	return slices.DeleteFunc(slices.Clone(edges), func(e *Edge) bool { return e.Wire.Broadcast })
}

// allKeepKeys reports whether the edges carry only the keys that their records
// were read with, from inputs that pass a test.
func allKeepKeys(edges []*Edge, test func(*Input) bool) bool {
	seen := map[*Node]bool{}
	for edges = direct(edges); len(edges) > 0; edges = edges[1:] {
		e := edges[0]
		if e.Rekeyed || e.From.Rekeys || e.From.Source != nil && !test(e.From.Source) {
			return false
		}
		if !seen[e.From] {
			seen[e.From], edges = true, append(edges, direct(e.From.Inputs)...)
		}
	}
	return true
}

func (p *Plan) route(l *Link, own func(*Input) bool) Route {
	edges, keyed := l.edges(), l.To.keyed()
	feeders := slices.DeleteFunc(slices.Clone(p.Links), func(other *Link) bool { return other.To != l.To || other.From.Global() })
	switch {
	case l.From.Global():
		return Replicated
	case len(l.From.Inputs) == 0 || l.From.Ordered && !l.From.Paired || len(direct(edges)) < len(edges):
		return Shuffle
	case !keyed && len(feeders) == 1:
		return ForwardAny
	case keyed && allKeepKeys(edges, func(in *Input) bool { return own(in) && in.HashedAlike }):
		return Forward
	}
	return Shuffle
}

func (n *Node) joinsGlobal() bool {
	return slices.ContainsFunc(n.Inputs, func(e *Edge) bool { return e.From.Source != nil && e.From.Source.Global })
}
