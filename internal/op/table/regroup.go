package table

import (
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
	"github.com/millrace-streams/millrace/internal/udf"
)

// Regroup turns a table's changes into changes of the groups that its rows are
// in. A row that stays in its group gives one change, and one that moves gives
// a removal and then an addition. by gives a row's group, and the value that it adds.
func Regroup(o *task.Op, in task.Shape, by udf.Pair, out *task.Outlet) task.Consumer {
	key, value := out.Shape().Key, out.Shape().Value
	member := func(group, w, k, row types.Ptr) (types.Ptr, error) {
		if row == nil {
			return nil, nil
		}
		if err := state.Try(func() { by(group, w, k, row); key.MustNormalize(group) }); err != nil {
			return nil, err
		}
		return w, nil
	}
	from, to, oldValue, newValue := key.New(), key.New(), value.New(), value.New()
	return task.EachChange(func(k types.Ptr, c task.Change, m *task.Meta) {
		if c.Stale {
			return
		}
		// An old row that fails did so when it was new, and never joined a group.
		removed, _ := member(from, oldValue, k, c.Old)
		added, err := member(to, newValue, k, c.New)
		if err != nil {
			o.Fail(err, in, k, c.New, m)
		}
		if removed != nil && added != nil && key.Equal(from, to) {
			out.EmitChange(to, task.Change{New: added, Old: removed}, m)
			return
		}
		if removed != nil {
			out.EmitChange(from, task.Change{Old: removed}, m)
		}
		if added != nil {
			out.EmitChange(to, task.Change{New: added}, m)
		}
	})
}
