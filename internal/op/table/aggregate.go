package table

import (
	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/state"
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
	a.in, a.folding = b, true
	a.fold.Update(a.rows, b.Keys, b, rows, &a.pass, a.updated)
	a.in = nil
	a.endFolding()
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

// updated passes on the updates of some records.
func (a *aggregation) updated(entries []int32, rows types.Selection) {
	u, first, end := &a.updates, rows[0], rows[len(rows)-1]+1
	cached := a.cached()
	if u.Keys, u.Meta = a.in.Keys, a.in.Meta; cached {
		a.hold(entries, rows)
	} else {
		a.stamp(entries, rows)
	}
	if a.notifier.Watched(u.Keys.At(first)) {
		row := a.rows.At(entries[0])
		a.notifier.Changed(queryable.Row{Value: a.Value.Any(row.Value), Time: row.Time})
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

// stamp gives each row and its update the later of the row's time and the record's. The
// updates share their records' Meta for as long as none differs.
func (a *aggregation) stamp(entries []int32, rows types.Selection) {
	store, meta, entries := a.rows.Table(), a.in.Meta, entries[:len(rows)]
	n := 0
	for ; n < len(rows); n++ {
		row, m := store.Header(entries[n]), &meta[rows[n]]
		if m.Time < row.Time || m.Deleted {
			break
		}
		row.Time = m.Time
	}
	if n == len(rows) {
		return
	}
	for _, i := range rows[:n] {
		a.meta[i] = meta[i]
	}
	for ; n < len(rows); n++ {
		a.restamp(store.Header(entries[n]), rows[n])
	}
	a.updates.Meta = a.meta[:len(meta)]
}

// restamp is stamp for record i, and returns its update's Meta.
func (a *aggregation) restamp(row *state.Header, i int32) *task.Meta {
	m := &a.meta[i]
	*m = a.in.Meta[i]
	row.Time = max(row.Time, m.Time)
	m.Time, m.Deleted = row.Time, false
	return m
}

// hold stamps some updates, and leaves them with the record cache.
func (a *aggregation) hold(entries []int32, rows types.Selection) {
	u := &a.updates
	for n, i := range rows {
		row := a.rows.At(entries[n])
		old, oldTime := u.Old.At(i), row.Time
		if !u.Changes[i].HasOld {
			old = nil
		}
		a.cache.Note(&row.Pin, u.Keys.At(i), row.Value, old, oldTime, a.restamp(row.Header, i))
	}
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
