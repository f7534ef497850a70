package process

import (
	"fmt"

	"github.com/millrace-streams/millrace/internal/op/join"
	"github.com/millrace-streams/millrace/internal/op/table"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/types"
)

// A Lookup reads a table that is kept in the processor's task.
type Lookup struct {
	copier
	p        *Processor
	view     *table.View
	loader   *loader
	expiries join.Expiries
}

// NewLookup adds a Lookup to p.
func NewLookup(p *Processor, view *table.View, row *types.Type) *Lookup {
	// Rows that cannot be copied, such as those with a function, are shared.
	clone, _ := row.Cloner()
	return &Lookup{newCopier(table.Spec{Schema: state.Schema{Value: row}, Clone: clone}), p, view, p.addLoader(view, p.Key), join.Expiries{Op: p.Op, Table: view}}
}

// AsOf returns the row of k at a time, or nil.
func (l *Lookup) AsOf(k types.Ptr, at int64) types.Ptr {
	if !l.p.owns(k) {
		panic(fmt.Errorf("key %v was looked up in a table by a call for other keys, and may be in another partition; Rekey the input first", l.p.Key.Any(k)))
	}
	l.loader.read(k)
	l.expiries.Note(k, at, l.p.Meta)
	row, _ := l.view.Lookup(k, at, l.p.Meta)
	return l.lend(row)
}
