package table

import (
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
	"github.com/millrace-streams/millrace/internal/udf"
)

// Aggregate folds a stream into a table.
func Aggregate(o *task.Op, table Table, spec Fold) task.Consumer {
	fold := spec.InTask(o)
	eachRecord := task.EachRecord(func(k, v types.Ptr, m *task.Meta) {
		acc, present := table.Begin(k)
		if err := fold.Apply(k, Slot{}, acc, present, v); err != nil {
			table.Abandon()
			o.Fail(err, fold.In, k, v, m)
			return
		}
		table.Save(k, m)
	}, table)
	t, ok := table.(*plain)
	if !ok || !fold.Batched() || t.WantsOld || t.Clone != nil && t.cache == nil || o.Interleaved {
		return eachRecord
	}
	a := &aggregation{plain: t, op: o, fold: fold}
	return func(b *task.Batch, rows types.Selection) {
		if t.notifier.Watching() {
			eachRecord(b, rows)
		} else {
			a.consume(b, rows)
		}
	}
}

// An aggregation updates a whole batch's rows before it passes any on. That will do
// unless something needs a copy of each row as it was or as it becomes.
type aggregation struct {
	*plain
	op   *task.Op
	fold *Fold

	updates task.Batch
	meta    []task.Meta // theirs, if any has a later time than its record
}

func (a *aggregation) consume(b *task.Batch, rows types.Selection) {
	u := &a.updates
	if len(u.Changes) < len(b.Meta) {
		size := max(len(b.Meta), 2*len(u.Changes))
		u.Old, u.Changes, a.meta = a.Value.Zeros(), make([]task.ChangeFlags, size), make([]task.Meta, size)
		if a.cache == nil && a.out.Subscribed() {
			u.Values = task.NewResults(a.Value, size)
		}
	}
	portion := len(rows)
	if u.Values.Base != nil {
		portion = task.Portion(a.Value)
	}
	for entries := a.rows.Locate(b.Keys, rows); len(rows) > 0; {
		n, err := a.fold.ApplyAll(a.rows, entries, b, rows[:min(portion, len(rows))], u.Values, u.Changes)
		u.Keys, u.Meta = b.Keys, a.stamp(entries[:n], b.Meta, rows[:n])
		if a.pass(entries[:n], rows[:n]); err != nil {
			k, v, m := b.Record(rows[n])
			a.op.Fail(err, a.fold.In, k, v, m)
			n++
		}
		entries, rows = entries[n:], rows[n:]
	}
}

// stamp gives each row the later of its own time and its record's, and returns the
// Meta of the updates.
func (a *aggregation) stamp(entries []int32, meta []task.Meta, rows types.Selection) []task.Meta {
	store, entries := a.rows, entries[:len(rows)]
	for n, i := range rows {
		row := store.At(entries[n])
		if row.Time <= meta[i].Time {
			row.Time = meta[i].Time
			continue
		}
		if &meta[0] != &a.meta[0] {
			for _, i := range rows {
				a.meta[i] = meta[i]
			}
			meta = a.meta[:len(meta)]
		}
		meta[i].Time = row.Time
	}
	return meta
}

func (a *aggregation) pass(entries []int32, rows types.Selection) {
	u := &a.updates
	switch {
	case len(rows) == 0 || !a.out.Subscribed():
	case a.cache == nil:
		a.out.Send(u, rows)
		a.Value.Release(u.Values, rows[0], rows[len(rows)-1]+1)
	default:
		for n, i := range rows {
			var old types.Ptr
			if u.Changes[i].HasOld {
				old = a.Value.Zero()
			}
			row := a.rows.At(entries[n])
			a.cache.Note(&row.Pin, u.Keys.At(i), row.Value, old, 0, &u.Meta[i])
		}
		a.cache.Enforce()
	}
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
