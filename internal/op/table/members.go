package table

import (
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// A MemberFunc sets the key that a row has as the member of a group: a struct of the group
// and what tells the row from the group's others.
type MemberFunc = func(member, k, row types.Ptr)

// Members gives a table's rows such keys. A row that moves to another group is deleted
// under its old key first. The changes that it emits have no old rows.
func Members(o *task.Op, in task.Shape, keyOf MemberFunc, out *task.Outlet) task.Consumer {
	key := out.Shape().Key
	member := func(to, k, row types.Ptr) (types.Ptr, error) {
		if row == nil {
			return nil, nil
		}
		if err := state.Try(func() { keyOf(to, k, row); key.MustNormalize(to) }); err != nil {
			return nil, err
		}
		return to, nil
	}
	oldKey, newKey := key.New(), key.New()
	return task.EachChange(func(k types.Ptr, c task.Change, m *task.Meta) {
		if c.Stale {
			o.Counts.Dropped++
			return
		}
		// An old row that fails did so when it was new, and never joined a group.
		from, _ := member(oldKey, k, c.Old)
		to, err := member(newKey, k, c.New)
		if err != nil {
			o.Fail(err, in, k, c.New, m)
		}
		if from != nil && (to == nil || !key.Equal(from, to)) {
			out.EmitChange(from, task.Change{}, m)
		}
		if to != nil {
			out.EmitChange(to, task.Change{New: c.New}, m)
		}
	})
}
