package join

import (
	"slices"

	"github.com/millrace-streams/millrace/internal/op/table"
	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// A Global is a table that each task which joins it holds in full.
type Global struct {
	// Schema is that of every copy, but for its name. Having one name, a copy that an
	// edit adds or moves is restored from any other.
	state.Schema

	rows task.Slot[*state.Map]
}

// Open returns the task's copy of the table, which its first join keeps up to date.
func (g *Global) Open(o *task.Op, updates *task.Wire) *state.Map {
	if rows := *g.rows.In(o.Task); rows != nil {
		return rows
	}
	replica := g.Schema
	replica.Name = state.Replica(g.Name)
	rows := state.NewMap(o.State, replica, state.KeyValueKind)
	*g.rows.In(o.Task) = rows
	rows.Name = g.Name // Queries ask for it by the user's name.
	notifier := table.ServeMap(o, rows)
	updates.Subscribe(o, task.EachRecord(func(k, v types.Ptr, m *task.Meta) {
		if notifier.Watched(k) && (!m.Deleted || rows.Get(k).Value != nil) {
			row := queryable.Row{Value: notifier.Value(v), Time: m.Time, Deleted: m.Deleted}
			if m.Flags&task.Untimed != 0 {
				row.Time = max(m.Time, rows.Get(k).Time)
			}
			notifier.Changed(row)
		}
		if m.Deleted {
			rows.Delete(k)
		} else {
			rows.Put(k, v, m.Time)
		}
	}, touch(rows.Touch)))
	return rows
}

// BuildGlobal returns the input that joins each record to the row which key picks from a
// copy of a [Global].
func (j Lookup) BuildGlobal(o *task.Op, rows *state.Map, key KeyFunc, out *task.Outlet) task.Consumer {
	wanted, result := newReferences(rows.Key, key), out.Shape().Value.New()
	return func(b *task.Batch, selected types.Selection) {
		for some := range slices.Chunk(selected, wanted.size) {
			wanted.compute(b, some)
			rows.Load(wanted.keys, wanted.present)
			for n, i := range some {
				k, v, m := b.Record(i)
				var row types.Ptr
				if r := wanted.results[n]; r.err != nil {
					o.Fail(r.err, j.In, k, v, m)
					continue
				} else if r.key != nil {
					row = rows.Get(r.key).Value
				}
				j.emit(o, out, result, k, v, row, m)
			}
		}
	}
}
