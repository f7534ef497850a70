package graph

import (
	"slices"

	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/internal/task"
)

// Rows says where the rows of an [Input] that is a table are kept.
type Rows struct {
	Store string
	Node  *Node // nil for a global table, which each of its joins keeps

	// Of is [task.NewTableRows] for a runtime that does not know the types.
	Of func(task.Decoder) task.TableRows
}

// RowsOf returns the Rows of a store whose values have a codec.
func RowsOf[K comparable, V any](store string, owner *Node, values codec.Codec[V]) *Rows {
	return &Rows{store, owner, func(d task.Decoder) task.TableRows { return task.NewTableRows[K](d, values) }}
}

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
