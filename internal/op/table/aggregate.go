package table

import (
	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// An aggregation folds a stream, or the changes of groups, into a plain table.
type aggregation struct {
	*plain
	fold *Fold
	pass Pass

	in      *task.Batch
	updates task.Batch
	meta    []task.Meta // theirs, if any differs from its record's
	changed types.Selection
}

func (t *plain) Aggregate(o *task.Op, fold Fold) task.Consumer {
	return (&aggregation{plain: t, fold: fold.InTask(o)}).consume
}

func (a *aggregation) consume(b *task.Batch, rows types.Selection) {
	if len(a.meta) < len(b.Meta) {
		a.grow(max(len(b.Meta), 2*len(a.meta)))
	}
	switch p := &a.pass; {
	case a.fold.op.Interleaved || a.notifier.Watching():
		p.Portion = 1 // The store is read between updates.
	case a.cache != nil && a.Clone != nil && a.WantsOld:
		p.Portion = 1 // A row that is pinned at once is cloned only once.
	case p.Old.Base != nil || p.New.Base != nil:
		p.Portion = task.Portion(a.Value)
	default:
		p.Portion = len(rows)
	}
	a.in = b
	a.fold.Update(a.rows, b.Keys, b, rows, &a.pass, a.updated)
	a.in = nil
}

// grow makes room for the updates of a batch.
func (a *aggregation) grow(size int) {
	if a.meta = make([]task.Meta, size); !a.out.Subscribed() {
		return
	}
	p, u := &a.pass, &a.updates
	p.Changes, u.Old = make([]task.ChangeFlags, size), a.Value.Zeros()
	if a.WantsOld {
		p.Old = task.NewResults(a.Value, size)
		u.Old = p.Old
	}
	if a.cache == nil {
		p.New = task.NewResults(a.Value, size)
	}
	u.Values, u.Changes = p.New, p.Changes
}

// updated gives each row the later of its own time and its record's, and passes on the updates.
func (a *aggregation) updated(entries []int32, rows types.Selection) {
	u, first, end := &a.updates, rows[0], rows[len(rows)-1]+1
	u.Keys, u.Meta = a.in.Keys, a.in.Meta
	store, cached := a.rows.Table(), a.cache != nil && a.out.Subscribed()
	for n, i := range rows {
		row, m := store.Header(entries[n]), &u.Meta[i]
		if m.Time < row.Time || m.Deleted {
			m = a.ownMeta(rows, i)
			m.Time, m.Deleted = max(m.Time, row.Time), false
		}
		if cached {
			var old types.Ptr
			if u.Changes[i].HasOld {
				old = u.Old.At(i)
			}
			a.cache.Note(&row.Pin, u.Keys.At(i), store.Value(entries[n]), old, row.Time, m)
		}
		row.Time = m.Time
	}
	if a.notifier.Watched(u.Keys.At(first)) {
		a.notifier.Changed(queryable.Row{Value: a.Value.Any(store.Value(entries[0])), Time: u.Meta[first].Time})
	}
	if cached {
		a.cache.Enforce()
	} else if a.out.Subscribed() {
		a.out.Send(u, a.withoutRepeats(rows))
		a.Value.Release(u.Values, first, end)
	}
	if a.pass.Old.Base != nil {
		a.Value.Release(u.Old, first, end)
	}
}

// ownMeta returns the Meta of update i, to be changed. Until then the updates share their records'.
func (a *aggregation) ownMeta(rows types.Selection, i int32) *task.Meta {
	if u := &a.updates; &u.Meta[0] != &a.meta[0] {
		for _, i := range rows {
			a.meta[i] = u.Meta[i]
		}
		u.Meta = a.meta[:len(u.Meta)]
	}
	return &a.meta[i]
}

// withoutRepeats applies [Spec.OnChange] to some updates.
func (a *aggregation) withoutRepeats(rows types.Selection) types.Selection {
	if !a.OnChange {
		return rows
	}
	a.changed = a.changed[:0]
	for _, i := range rows {
		if _, c, _ := a.updates.Change(i); !a.same(c.New, c.Old) {
			a.changed = append(a.changed, i)
		}
	}
	return a.changed
}
