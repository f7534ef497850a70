package over

import (
	"github.com/millrace-streams/millrace/internal/op/order"
	"github.com/millrace-streams/millrace/internal/op/table"
	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
	"github.com/millrace-streams/millrace/internal/udf"
)

// Previous emits what f makes of each record's key and value, and the key's value before
// it, which may be nil. It keeps those in a store.
func Previous(o *task.Op, input order.Spec, store state.Schema, f udf.Func3, out, late *task.Outlet) task.Consumer {
	last, result := state.NewMap(o.State, store, "previous records"), out.Shape().Value.New()
	notifier := table.ServeMap(o, last)
	sorter := order.New(o, input, task.EachRecord(func(k, v types.Ptr, m *task.Meta) {
		row := last.Ref(k)
		if err := state.Try(func() { f(result, k, v, row.Current()) }); err != nil {
			last.Release(row)
			o.Fail(err, task.Shape{Key: store.Key, Value: store.Value}, k, v, m)
			return
		}
		store.Value.Copy(row.Value, v)
		row.Time = m.Time
		if last.Save(row); notifier.Watched(k) {
			notifier.Changed(queryable.Row{Value: notifier.Value(v), Time: m.Time})
		}
		out.Emit(k, result, m)
	}, last))
	o.OnAdvance(func(in []int64) int64 { return sorter.Advance(in[0]) })
	return sorter.Input(late)
}
