package table

import (
	"cmp"

	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
	"github.com/millrace-streams/millrace/internal/udf"
)

// Aggregate folds a stream into a table.
func Aggregate(o *task.Op, table Table, spec Fold) task.Consumer {
	fold := spec.InTask(o)
	return task.EachRecord(func(k, v types.Ptr, m *task.Meta) {
		acc, present := table.Begin(k)
		if err := fold.Apply(k, Slot{}, acc, present, v); err != nil {
			table.Abandon()
			o.Fail(err, fold.In, k, v, m)
			return
		}
		table.Save(k, m)
	}, table)
}

// Regroup turns a table's changes into changes of the groups that its rows are
// in. A row that stays in its group gives one change, and one that moves gives
// a removal and then an addition. by gives a row's group, and the value that it adds.
func Regroup(o *task.Op, in task.Shape, by udf.Pair, out *task.Outlet) task.Consumer {
	key, value := out.Shape().Key, out.Shape().Value
	member := func(group, w, k, row types.Ptr) (types.Ptr, error) {
		if row == nil {
			return nil, nil
		}
		if err := cmp.Or(state.Try(func() { by(group, w, k, row) }), key.Normalize(group)); err != nil {
			key.Clear(group)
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

// AggregateGroups folds the changes that Regroup makes into a table.
func AggregateGroups(o *task.Op, table Table, spec Fold) task.Consumer {
	fold := spec.InTask(o)
	return task.EachChange(func(k types.Ptr, c task.Change, m *task.Meta) {
		acc, present := table.Begin(k)

		// Either half counts even if the other fails, as when they go to two groups.
		var removeErr, addErr error
		changed := false
		if c.Old != nil && present {
			removeErr = fold.call(fold.Remove, k, Slot{}, acc, c.Old)
			changed = removeErr == nil
		}
		if c.New != nil {
			addErr = fold.Apply(k, Slot{}, acc, present, c.New)
			changed = changed || addErr == nil
		}
		if changed {
			table.Save(k, m)
		} else {
			table.Abandon()
		}
		if removeErr != nil {
			o.Fail(removeErr, fold.In, k, c.Old, m)
		}
		if addErr != nil {
			o.Fail(addErr, fold.In, k, c.New, m)
		}
	}, table)
}

// Materialize sets and deletes a table's rows by the records of a stream or a source.
// row gives the row in a value, or nil to delete.
func Materialize(table Table, row func(v types.Ptr) types.Ptr) task.Consumer {
	var meta task.Meta
	view := table.View()
	return task.EachRecord(func(k, v types.Ptr, m *task.Meta) {
		if !m.Deleted {
			table.Write(k, row(v), m)
			return
		}
		meta = *m
		if meta.Flags = 0; m.Flags&task.Untimed == 0 || view.DateDelete(k, &meta) {
			table.Write(k, nil, &meta)
		}
	}, table)
}
