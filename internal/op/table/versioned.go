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

	edited types.Ptr // the row being updated
	loaded int64     // and its timestamp
	meta   task.Meta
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
	var old types.Ptr
	if t.WantsOld {
		old, _ = t.rows.AsOf(k, state.End)
	}
	next, ok := t.rows.Put(k, v, m.Time, t.op.Horizon)
	if !ok {
		if t.op.Counts.Dropped++; !t.warned {
			t.warned = true
			t.op.Logger.Warn("a write is older than its table's History and is dropped; lengthen that (further ones in this task are only counted)",
				"record", t.op.Place(m), "store", t.Name, "time", task.UTC(m.Time))
		}
		return
	}
	t.out.EmitChange(k, task.Change{New: v, Old: old, Stale: next != state.End}, m)
}

func (t *versioned) Load(keys types.Column, rows types.Selection) { t.rows.Load(keys, rows) }

// Begin returns a copy, since the version that it comes from stays in the history.
func (t *versioned) Begin(k types.Ptr) (types.Ptr, bool) {
	var v types.Ptr
	if v, t.loaded = Dated(t.rows.AsOf(k, state.End)); v == nil {
		t.Value.Clear(t.edited)
		return t.edited, false
	}
	return t.Copy(t.edited, v), true
}

func (t *versioned) Save(k types.Ptr, m *task.Meta) {
	t.meta = *m
	t.meta.Time = max(m.Time, t.loaded)
	t.Write(k, t.edited, &t.meta)
}

func (t *versioned) Abandon() {}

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
