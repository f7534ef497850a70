package aggregator

import (
	"bytes"
	"slices"

	"github.com/millrace-streams/millrace/internal/op/table"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// Of returns where a task has the Plan of a store, which is nil if that has no ready aggregators.
func Of(t *task.Task, store string) **Plan { return task.Store[*Plan](t, store+"/aggregators") }

// Aggregate returns the input that folds records into a table of accumulators.
func (p *Plan) Aggregate(o *task.Op, in task.Shape, spec table.Spec, rows table.Table) task.Consumer {
	*Of(o.Task, spec.Name), o.Queryable[spec.Name].Result = p, p.Query
	t := p.InTask(o, in, p.OpenMembers(o, spec.Schema))
	fold := rows.Aggregate(o, t.Fold())
	switch {
	case spec.Versioned && p.KeepsMembers():
		fold = t.withinHistory(rows.View(), fold)
	case !spec.Versioned && p.Retracts:
		// A versioned store keeps an empty accumulator, since a later record with an earlier
		// time would be hidden by a tombstone.
		fold = t.deletingEmpty(rows, fold)
	}
	return t.Reading(fold)
}

// withinHistory keeps the members as they are for a record that the store is going to drop.
func (t *Task) withinHistory(view table.View, fold task.Consumer) task.Consumer {
	return func(b *task.Batch, rows types.Selection) {
		view.Load(b.Keys, rows)
		for n, i := range rows {
			if _, time := view.Emitted(b.Keys.At(i)); max(time, b.Meta[i].Time) < view.Clock.Cutoff() {
				if t.new.from[i] = unread; t.Retracts {
					t.old.from[i] = unread
				}
			}
			fold(b, rows[n:n+1])
		}
	}
}

// deletingEmpty deletes a group as soon as its last row has left.
func (t *Task) deletingEmpty(groups table.Table, fold task.Consumer) task.Consumer {
	view := groups.View()
	var meta task.Meta
	return func(b *task.Batch, rows types.Selection) {
		view.Load(b.Keys, rows)
		for len(rows) > 0 {
			n := 1 + slices.IndexFunc(rows, func(i int32) bool { return t.new.from[i] == unread })
			if n == 0 {
				n = len(rows)
			}
			t.emptied = false
			if fold(b, rows[:n]); t.emptied {
				k, _, m := b.Record(rows[n-1])
				meta = *m
				_, meta.Time = view.Lookup(k, state.End, m)
				groups.Write(k, nil, &meta)
			}
			rows = rows[n:]
		}
	}
}

// Results turns a table of accumulators into that of their results. A row is absent if its
// accumulator is empty, or has no result that fits.
type Results struct {
	*Plan
	Key *types.Key

	// WantsOld says that something downstream reads the old results.
	WantsOld bool

	// OnChange, if not nil, leaves out an update whose result it encodes as the old one.
	OnChange types.Codec
}

// A Finisher is [Results] in one task.
type Finisher struct {
	Results
	op       *task.Op
	new, old types.Ptr
	encoded  []byte
}

// InTask returns the Finisher for o's task.
func (r Results) InTask(o *task.Op) *Finisher {
	r.WantsOld = r.WantsOld || r.OnChange != nil
	return &Finisher{Results: r, op: o, new: r.Result.New(), old: r.Result.New()}
}

// Emit passes on the change of a result, if a change of its accumulator makes one.
func (f *Finisher) Emit(out *task.Outlet, k types.Ptr, c task.Change, m *task.Meta) {
	if !out.Subscribed() {
		return
	}
	changed := task.Change{Stale: c.Stale}
	switch {
	case c.Old == nil || f.Empty(c.Old):
	case !f.WantsOld:
		changed.Old = f.Result.Zero()
	case f.Finish(f.old, c.Old) == nil:
		changed.Old = f.old
	}
	if c.New != nil && !f.Empty(c.New) {
		changed.New = f.Report(f.new, k, c.New, m)
	}
	// Unless it is wanted, an absent old row does not say that there was none.
	if changed.New == nil && changed.Old == nil && (f.WantsOld || f.Retracts) || f.repeats(changed) {
		return
	}
	out.EmitChange(k, changed, m)
}

// Report is [Plan.Finish] that returns the result, or else nil after it has reported the failure.
func (f *Finisher) Report(result, k, acc types.Ptr, m *task.Meta) types.Ptr {
	if err := f.Finish(result, acc); err != nil {
		f.op.Fail(err, task.Shape{Key: f.Key, Value: f.Acc}, k, acc, m)
		return nil
	}
	return result
}

func (f *Finisher) repeats(c task.Change) bool {
	if f.OnChange == nil || c.New == nil || c.Old == nil {
		return false
	}
	first, err := f.OnChange.Append(f.encoded[:0], c.New)
	if err == nil {
		f.encoded, err = f.OnChange.Append(first, c.Old)
	}
	return err == nil && bytes.Equal(f.encoded[:len(first)], f.encoded[len(first):])
}

// View returns the view of results that reads through one of accumulators.
func (f *Finisher) View(accs *table.View) table.View {
	shape := task.Shape{Key: f.Key, Value: f.Acc}
	filled := (&table.Derivation{In: shape, Out: f.Acc, Keep: func(keep, _, acc types.Ptr) {
		*types.As[bool](keep) = !f.Empty(acc)
	}}).View(f.op, accs)
	return (&table.Derivation{In: shape, Out: f.Result, Map: func(result, _, acc types.Ptr) {
		if err := f.Finish(result, acc); err != nil {
			panic(err)
		}
	}}).View(f.op, &filled)
}
