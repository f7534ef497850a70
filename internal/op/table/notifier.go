package table

import (
	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// A Notifier tells a store's watchers of its changes.
type Notifier struct {
	*queryable.Partition
	value *types.Type
}

// Serve lets queries read a store of o's task. The last two are as for [queryable.New].
func Serve(o *task.Op, schema state.Schema, keys state.KeyScan, rows func(types.Ptr, *queryable.Filter, func(queryable.Row) bool)) Notifier {
	o.Queryable[schema.Name] = queryable.New(o.State, &o.Watermark, schema.Key, keys, rows)
	return Notifier{o.Queryable[schema.Name], schema.Value}
}

// Value returns one of the store's values for a [queryable.Row]. An absent one is nil.
func (n Notifier) Value(v types.Ptr) any {
	if v == nil {
		return nil
	}
	return n.value.Any(v)
}

// ServeMap lets queries read a store of one timestamped value for each key.
func ServeMap(o *task.Op, rows *state.Map) Notifier {
	*task.Store[*state.Map](o.Task, rows.Name) = rows
	return Serve(o, rows.Schema, rows.Keys, func(k types.Ptr, _ *queryable.Filter, yield func(queryable.Row) bool) {
		if row := rows.Get(k); row.Value != nil {
			yield(queryable.Row{Value: rows.Value.Any(row.Value), Time: row.Time})
		}
	})
}
