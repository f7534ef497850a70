package graph

import (
	"slices"

	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// Rows says where the rows of an [Input] that is a table are kept.
type Rows struct {
	Store string
	Node  *Node       // nil for a global table, which each of its joins keeps
	Codec types.Codec // of the store's values
}

// Of returns the rows that a Decoder of the table's topic reads.
func (r *Rows) Of(d *task.Decoder) *task.TableRows { return task.NewTableRows(d, r.Codec) }

// Derived returns the stores of the tables that are computed from a table.
func (p *Plan) Derived(table *Node) (stores []string) {
	tables := []*Node{table}
	for _, n := range p.nodes {
		if (n.Table || n.Kind == "GroupBy") && slices.ContainsFunc(n.Inputs, func(e *Edge) bool { return slices.Contains(tables, e.From) }) {
			tables, stores = append(tables, n), append(stores, n.Stores...)
		}
	}
	return stores
}
