package graph

import (
	"fmt"
	"slices"
	"strings"
)

// outline returns the stages of a topology, even of one with build errors.
func (g *Graph) outline() *Plan {
	g.Place()
	p := &Plan{Outputs: g.outputs, nodes: g.nodes, stage: map[*Node]*Stage{}}
	p.cut(allSources)
	return p
}

// id numbers an operator in a description.
func (p *Plan) id(n *Node) int { return slices.Index(p.nodes, n) + 1 }

// Title says what the stage's tasks are.
func (s *Stage) Title() string {
	tasks := "a task for each partition of the keys"
	switch {
	case s.Ordered:
		tasks = "one task that reads in time order"
	case len(s.Inputs) > 0:
		tasks = "a task for each partition of the topic"
	}
	return fmt.Sprintf("Stage %d: %s", s.ID, tasks)
}

// Remarks says what there is to know of an operator beyond its connections.
func (n *Node) Remarks() []string {
	switch end := n.VersioningEnd(); {
	case !n.Table:
		return nil
	case n.Versioned:
		return []string{"versioned table"}
	case end != "":
		return []string{"table, not versioned: " + end}
	default:
		return []string{"table, not versioned"}
	}
}

// Describe returns the topology as text, followed by its build errors.
func (g *Graph) Describe() string {
	text := g.outline().Describe()
	if err := g.check(); err != nil {
		text += "Mistakes\n    " + strings.ReplaceAll(err.Error(), "\n", "\n    ") + "\n"
	}
	return text
}

// Describe returns the plan as text.
func (p *Plan) Describe() string {
	var b strings.Builder
	line := func(depth int, format string, args ...any) {
		b.WriteString(strings.Repeat("    ", depth) + fmt.Sprintf(format, args...) + "\n")
	}
	for _, s := range p.Stages {
		line(0, "%s", s.Title())
		for _, n := range s.Nodes {
			line(1, "#%d %s", p.id(n), n.Label())
			if n.Source != nil {
				line(2, "reads topic %q", n.Source.Topic)
			}
			for _, e := range n.Inputs {
				if e.Shuffled {
					line(2, "from #%d, shuffled from stage %d", p.id(e.From), p.stage[e.From].ID)
				} else {
					line(2, "from #%d", p.id(e.From))
				}
			}
			for _, store := range n.Stores {
				line(2, "store %q", store)
			}
			for _, remark := range n.Remarks() {
				line(2, "%s", remark)
			}
			if n.Sink != "" {
				line(2, "writes topic %q", n.Sink)
			}
		}
	}
	for _, out := range p.Outputs {
		if out.DeadLetters {
			line(0, "Failed records go to topic %q", out.Topic)
		}
	}
	return b.String()
}

// Mermaid returns the topology as a Mermaid flowchart.
func (g *Graph) Mermaid() string { return g.outline().Mermaid() }

// Mermaid returns the plan as a Mermaid flowchart.
func (p *Plan) Mermaid() string {
	var b strings.Builder
	line := func(format string, args ...any) { b.WriteString(fmt.Sprintf(format, args...) + "\n") }
	line("flowchart TD")
	for _, s := range p.Stages {
		line("  subgraph stage%d [%s]", s.ID, mermaidText(s.Title()))
		for _, n := range s.Nodes {
			id := p.id(n)
			line("    op%d[%s]", id, mermaidText(append([]string{n.Label()}, n.Remarks()...)...))
			for i, store := range n.Stores {
				line("    op%d -.- store%d_%d[(%s)]", id, id, i, mermaidText(store))
			}
		}
		line("  end")
	}
	for i, out := range p.Outputs {
		text := []string{out.Topic}
		if out.DeadLetters {
			text = append(text, "failed records")
		}
		line("  out%d([%s])", i, mermaidText(text...))
	}
	for _, n := range p.nodes {
		id := p.id(n)
		if n.Source != nil {
			line("  in%d([%s]) --> op%d", id, mermaidText(n.Source.Topic), id)
		}
		for _, e := range n.Inputs {
			arrow := "-->"
			if e.Shuffled {
				arrow = "== shuffle ==>"
			}
			line("  op%d %s op%d", p.id(e.From), arrow, id)
		}
		if n.Sink != "" {
			line("  op%d --> out%d", id, slices.IndexFunc(p.Outputs, func(out *Output) bool { return out.Topic == n.Sink }))
		}
	}
	return b.String()
}

// mermaidText quotes the lines of a label. Mermaid reads HTML, Markdown, maths,
// icons and directives inside quotes, so all but the plainest characters are
// written as entity codes.
func mermaidText(lines ...string) string {
	var b strings.Builder
	b.WriteByte('"')
	for i, line := range lines {
		if i > 0 {
			b.WriteString("<br>")
		}
		for _, r := range line {
			if r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || strings.ContainsRune(" .,-()", r) {
				b.WriteRune(r)
			} else {
				fmt.Fprintf(&b, "#%d;", r)
			}
		}
	}
	b.WriteByte('"')
	return b.String()
}
