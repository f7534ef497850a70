package millrace

import (
	"fmt"
	"time"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/op"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// A TableHandle is a [Processor]'s way to read a [Table]. A record or timer may
// look up only its own key, and a punctuation only the keys of its partition.
type TableHandle[K comparable, V any] struct{ handle handle[tablePart[K, V]] }

type tablePart[K comparable, V any] struct {
	keys  *op.Keys[K]
	view  *op.View[K, V]
	clone func(V) V

	expiries op.Expiries[K, V]
}

// UseTable lets p read a table. As for [JoinTable], the sources of the table and
// of the processor's inputs are read in time order.
func UseTable[K comparable, V any](p *Processor[K], t Table[K, V]) TableHandle[K, V] {
	st, s := p.declare("UseTable"), p.step
	t = colocate(st, t, t.flow, "processor")
	index := len(s.Inputs)
	p.tables = append(p.tables, func() {
		if index >= len(s.Inputs) || !s.graph.Route(s.Inputs, true)[index] {
			return
		}
		// Another input has left the table's stage, so the rows have to follow it.
		gone := t.flow
		gone.scattered = true
		t = colocate(s, t, gone, "processor")
		s.Inputs[index] = &graph.Edge{From: t.flow.node, Wire: &task.Edge[K, op.Change[V]]{From: t.flow.port}, SideInput: true, Lookup: true}
	})
	addInput(p, st, t.flow, true)

	// Rows that cannot be copied, such as those with a function, are shared.
	clone, _ := types.Cloner[V]()
	return TableHandle[K, V]{addPart(p, st, func(keys *op.Keys[K]) *tablePart[K, V] {
		view := t.view.In(keys.Task)
		return &tablePart[K, V]{keys, view, clone, op.Expiries[K, V]{Op: keys.Op, Table: view}}
	})}
}

// Get returns a copy of a key's current row.
func (h TableHandle[K, V]) Get(c Context, key K) Optional[V] { return h.lookUp(c, key, state.End) }

// GetAsOf returns a copy of the row that was valid at a time, if the table is
// versioned, and otherwise of the current one. A miss from before the table's History
// is counted as late.
func (h TableHandle[K, V]) GetAsOf(c Context, key K, at time.Time) Optional[V] {
	return h.lookUp(c, key, mustMillis("GetAsOf", at))
}

func (h TableHandle[K, V]) lookUp(c Context, key K, at int64) Optional[V] {
	t := h.handle.in(c)
	if !t.keys.Owns(key) {
		panic(fmt.Errorf("key %v was looked up in a table by a call for other keys, and may be in another partition; Rekey the input first", key))
	}
	t.expiries.Note(key, at, c.run.Meta)
	row, _ := t.view.Lookup(key, at, c.run.Meta)
	if row.Present && t.clone != nil {
		row.Value = t.clone(row.Value)
	}
	return Optional[V](row)
}

// TransformTable makes a table the last input of p, and returns the table of
// what f makes of each update. f can use the processor's stores. It is called
// for deletes too, with an absent row, and an absent result is a delete.
//
// The results are kept in a store of their own, so f is called once for each
// update and never for a lookup. They are versioned if t is.
func TransformTable[K comparable, V, W any](p *Processor[K], t Table[K, V], f func(c Context, key K, row Optional[V]) (Optional[W], error), options ...Option) Table[K, W] {
	st := newStep(p.step.graph, "TransformTable", options)
	st.need(f != nil, "the function")
	results := NewKeyedOutput[Optional[W]](p)
	onKeyed(p, st, t.flow, func(c Context, k K, change op.Change[V]) error {
		w, err := f(c, k, Optional[V](change.New))
		if err == nil {
			results.Emit(c, k, w)
		}
		return err
	}, func(change op.Change[V]) Optional[V] { return Optional[V](change.New) })

	st.Stateful = true
	spec := op.Spec[K, W]{
		Schema:       schemaOf[K, W](st, st.ownStore(t.flow.lineage+"-transformed"), nil, nil),
		TableFactory: op.NewTable[K, W], NoCache: true, Versioned: t.versioned, History: t.history,
	}
	return keep(st, results.flow, spec, func(_ *task.Op, rows op.Table[K, W]) task.Emit[K, Optional[W]] {
		return func(k K, w Optional[W], m *task.Meta) { rows.Write(k, state.Maybe[W](w), m) }
	})
}
