package op

import (
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// Aggregate folds a stream into a table. The BatchFunc may be nil.
func Aggregate[K comparable, V, A any](o *task.Op, table Table[K, A], fold Fold[K, V, A]) (task.Emit[K, V], task.BatchFunc[K, V]) {
	if fold = fold.In(o); fold.undo != nil {
		return aggregateUndoing(o, table, fold), nil
	}
	one := func(k K, v V, m *task.Meta) {
		// This is Fold.Apply by hand, to spare the commonest operator two calls.
		acc, present := table.Load(k)
		folded := false
		defer func() {
			if !folded {
				err := task.Caught(recover())
				table.Abandon()
				task.Fail(o, err, k, v, m)
			}
		}()
		if present {
			acc = fold.Add(k, acc, v)
		} else {
			acc = fold.First(k, v)
		}
		folded = true
		table.Save(k, acc, m)
	}
	t := table.plain()
	if t == nil || t.WantsOld {
		return one, nil
	}
	// With no old row to keep and no watcher, one that is there needs none of Load and Save.
	return one, func(records []task.Record[K, V]) (n int) {
		if r := &records[0]; t.notifier.On {
			one(r.Key, r.Value, &r.Meta)
			return 1
		}
		hints := locate(&t.ahead, t.rows, records)
		c := o.Cursor()
		defer task.RecoverBatch(o, records, c, &n)
		for ; c.At < len(hints); c.At++ {
			r := &records[c.At]
			row := t.rows.Edit(r.Key, hints[c.At])
			if row == nil {
				one(r.Key, r.Value, &r.Meta)
				continue
			}
			c.Calling = true
			acc := fold.Add(r.Key, row.Value, r.Value)
			c.Calling = false
			r.Time = max(r.Time, row.Time)
			row.Value, row.Time = acc, r.Time
			switch {
			case !t.out.Subscribed():
			case t.cache != nil:
				t.cache.note(&row.Pin, r.Key, &row.Value, state.Maybe[A]{Present: true}, &r.Meta)
				t.cache.enforce()
			default:
				if t.Clone != nil {
					acc = t.Clone(acc)
				}
				t.out.Emit(r.Key, Change[A]{New: state.Maybe[A]{Value: acc, Present: true}, Old: state.Maybe[A]{Present: true}}, &r.Meta)
			}
		}
		return c.At
	}
}

// aggregateUndoing is Aggregate for a Fold that takes back what a failure has changed.
func aggregateUndoing[K comparable, V, A any](o *task.Op, table Table[K, A], fold Fold[K, V, A]) task.Emit[K, V] {
	return func(k K, v V, m *task.Meta) {
		acc, present := table.Load(k)
		acc, err := fold.Apply(k, noWindow, acc, present, v)
		if err != nil {
			rollBack(table, acc)
			task.Fail(o, err, k, v, m)
			return
		}
		table.Save(k, acc, m)
	}
}

// rollBack abandons an update, and leaves the row with acc if it has a value. A
// versioned table has lent only a copy.
func rollBack[K comparable, A any](table Table[K, A], acc A) {
	if t := table.plain(); t != nil && t.ref.Present {
		t.ref.Value = acc
	}
	table.Abandon()
}

// A Member is a row's group, and the value that the row adds to it.
type Member[G comparable, W any] struct {
	Group G
	Value W
}

// Regroup turns a table's changes into changes of the groups that its rows are
// in. A row that stays in its group gives one change, and one that moves gives
// a removal and then an addition.
func Regroup[K, G comparable, V, W any](o *task.Op, by func(K, V) Member[G, W], out *task.Outlet[G, Change[W]]) task.Emit[K, Change[V]] {
	member := func(k K, row state.Maybe[V], m *task.Meta, report bool) (g G, w state.Maybe[W]) {
		if !row.Present {
			return g, w
		}
		r, err := task.Try(by, k, row.Value)
		if err != nil && report {
			task.Fail(o, err, k, row.Value, m)
		}
		return r.Group, state.Maybe[W]{Value: r.Value, Present: err == nil}
	}
	return func(k K, c Change[V], m *task.Meta) {
		if c.Stale {
			return
		}
		// An old row that fails did so when it was new, and never joined a group.
		from, removed := member(k, c.Old, m, false)
		to, added := member(k, c.New, m, true)
		if removed.Present && added.Present && from == to {
			out.Emit(to, Change[W]{New: added, Old: removed}, m)
			return
		}
		if removed.Present {
			out.Emit(from, Change[W]{Old: removed}, m)
		}
		if added.Present {
			out.Emit(to, Change[W]{New: added}, m)
		}
	}
}

// AggregateGroups folds the changes that Regroup makes into a table.
func AggregateGroups[K comparable, V, A any](o *task.Op, table Table[K, A], fold Fold[K, V, A]) task.Emit[K, Change[V]] {
	fold = fold.In(o)
	return func(k K, c Change[V], m *task.Meta) {
		acc, present := table.Load(k)
		// Either half counts even if the other fails, as when they go to two groups.
		var removeErr, addErr error
		changed := false
		if c.Old.Present && present {
			acc, removeErr = fold.call(fold.Remove, k, noWindow, acc, c.Old.Value)
			changed = removeErr == nil
		}
		if c.New.Present {
			acc, addErr = fold.Apply(k, noWindow, acc, present, c.New.Value)
			changed = changed || addErr == nil
		}
		if changed {
			table.Save(k, acc, m)
		} else {
			rollBack(table, acc)
		}
		if removeErr != nil {
			task.Fail(o, removeErr, k, c.Old.Value, m)
		}
		if addErr != nil {
			task.Fail(o, addErr, k, c.New.Value, m)
		}
	}
}
