package table

import (
	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// A versioned table keeps each key's values over time. It has no record cache,
// because every version matters downstream.
type versioned struct {
	Spec
	op   *task.Op
	rows *Versions
	out  *task.Outlet

	warned bool
}

// Versions is a versioned store that can be watched.
type Versions struct {
	*state.Versioned
	notifier Notifier
}

// Put is that of the store.
func (s *Versions) Put(k, v types.Ptr, time, horizon int64) (next int64, ok bool) {
	next, ok = s.Versioned.Put(k, v, time, horizon)
	if ok && s.notifier.Watched(k) {
		s.notifier.Changed(queryable.Row{Value: s.notifier.Value(v), Start: time, End: next, Deleted: v == nil})
	}
	return next, ok
}

// OpenVersions adds a versioned store whose clock stays behind o's watermark,
// so that it never rejects a write that is on time.
func OpenVersions(o *task.Op, spec Spec) *Versions {
	rows := state.NewVersioned(o.State, spec.Schema, spec.History)
	*task.Store[*state.Versioned](o.Task, spec.Name) = rows
	if spec.Watermarked {
		limit := rows.Limit()
		o.AfterAdvance(func(watermark int64) {
			// The end of the input says nothing about how far its time has come.
			if watermark > *limit && watermark != state.End {
				*limit = watermark
				rows.Tick()
			}
		})
	}
	if o.Pace != nil {
		paceExpiry(o, rows)
	}
	notifier := Serve(o, spec.Schema, rows.Keys, func(k types.Ptr, f *queryable.Filter, yield func(queryable.Row) bool) {
		rows.Versions(k, f.From, f.To, f.Reverse)(func(v state.Version) bool {
			return yield(queryable.Row{Value: spec.Value.Any(v.Value), Start: v.From, End: v.To})
		})
	})
	notifier.Cutoff = rows.Cutoff
	return &Versions{rows, notifier}
}

// paceExpiry has a store's expiry stop for commits. No result waits for it, so it
// goes on beside the input, and holds no watermark.
func paceExpiry(o *task.Op, rows *state.Versioned) {
	paused := true // as it may have been before a restart
	rows.Pause = func() bool {
		if !o.Pace.Yields() {
			return false
		}
		paused = true
		o.SetAlarm(o.Now)
		return true
	}
	o.AfterAdvance(func(int64) {
		if paused {
			paused = false
			rows.Expire()
		}
	})
}

func (t *versioned) Write(k, v types.Ptr, m *task.Meta) {
	if !t.out.Subscribed() && !t.rows.notifier.Watched(k) {
		if !t.rows.PutBlind(k, v, m.Time, t.op.Horizon) {
			t.drop(m)
		}
		return
	}
	var old types.Ptr
	if t.WantsOld {
		old, _ = t.rows.AsOf(k, state.End)
	}
	if next, ok := t.rows.Put(k, v, m.Time, t.op.Horizon); ok {
		t.out.EmitChange(k, task.Change{New: v, Old: old, Stale: next != state.End}, m)
	} else {
		t.drop(m)
	}
}

func (t *versioned) drop(m *task.Meta) {
	if t.op.Counts.Dropped++; !t.warned {
		t.warned = true
		t.op.Logger.Warn("a write is older than its table's History and is dropped; lengthen that (further ones in this task are only counted)",
			"record", t.op.Place(m), "store", t.Name, "time", task.UTC(m.Time))
	}
}

func (t *versioned) Load(keys types.Column, rows types.Selection) {
	if t.out.Subscribed() {
		t.rows.Load(keys, rows)
	} else {
		t.rows.Touch(keys, rows)
	}
}

// Aggregate folds each record into a copy of the newest version, which stays in the history.
func (t *versioned) Aggregate(o *task.Op, spec Fold) task.Consumer {
	fold, edited := spec.InTask(o), state.NewTable(t.Key, t.Value)
	entry := []int32{edited.Insert(t.Key.Zero(), 0)}
	row, acc := edited.Header(0), edited.Value(0)
	var meta task.Meta
	return func(b *task.Batch, rows types.Selection) {
		t.rows.Load(b.Keys, rows)
		for n, i := range rows {
			k, _, m := b.Record(i)
			newest, time := t.rows.AsOf(k, state.End)
			if row.Present, row.Time = newest != nil, time; row.Present {
				t.Copy(acc, newest)
			} else {
				t.Value.Clear(acc)
			}
			fold.ApplyAll(edited, entry, b, rows[n:n+1], &Pass{Portion: 1}, func([]int32, types.Selection) {
				meta = *m
				meta.Time = max(m.Time, row.Time)
				t.Write(k, acc, &meta)
			})
		}
	}
}

func (t *versioned) View() View {
	return View{
		Clock: t.rows.Versioned, Keys: []state.KeyScan{t.rows.Keys}, History: versionsOf(t.rows.Versioned), Stores: []task.Loader{t.rows},
		Lookup:  func(k types.Ptr, time int64, _ *task.Meta) (types.Ptr, int64) { return Dated(t.rows.AsOf(k, time)) },
		Emitted: func(k types.Ptr) (types.Ptr, int64) { return Dated(t.rows.AsOf(k, state.End)) },
		Expired: func(k types.Ptr, time int64) bool {
			if time >= t.rows.Cutoff() {
				return false
			}
			v, _ := t.rows.AsOf(k, time)
			return v == nil
		},
	}
}
