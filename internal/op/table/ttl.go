package table

import (
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// An expiring table is a plain one whose rows are deleted once the watermark is the TTL
// past their timestamps. Its rows are stored just as a plain table's are.
//
// Each row has a note that is due no later than the row expires. A write that prolongs the
// row leaves the note alone, which is moved when it comes due. So a busy key costs one note
// for each TTL.
type expiring struct {
	*plain
	op    *task.Op
	notes *state.Queue[struct{}]
	clock *int64 // the watermark, short of the end

	// reached is the highest watermark of any source partition. One that has ended does not
	// tell it again after a restart.
	reached *int64

	// indexed is the TTL for which every row has a note. Until it is this one, the rows
	// from unindexed on have yet to get theirs.
	indexed   *int64
	unindexed state.Bound
	started   bool

	waiting *waiting // nil unless it is an aggregation
	meta    task.Meta
}

func newExpiring(o *task.Op, rows *plain) *expiring {
	t := &expiring{
		plain: rows, op: o,
		notes: state.NewKeyQueue(o.State, rows.Name+"/expiry", state.Order{Time: true, Key: rows.Key}, "expiry of rows"),
		clock: o.State.Scalar(rows.Name+"/clock", state.MinTime), indexed: o.State.Scalar(rows.Name+"/indexed", 0),
		reached: o.State.Scalar(rows.Name+"/reached", state.MinTime),
	}
	o.OnAdvance(t.advance)
	return t
}

func (t *expiring) Load(keys types.Column, rows types.Selection) { t.rows.Load(keys, rows) }

func (t *expiring) Write(k, v types.Ptr, m *task.Meta) {
	t.start()
	switch row, due := t.rows.Get(k), t.expiry(m.Time); {
	case v == nil:
	case row.Value == nil:
		t.note(k, due)
	case m.Time < row.Time:
		// Rounding keeps a key that is often written out of order to a few notes.
		if early := state.Floor(due, max(t.TTL/4, 1)); early > *t.clock {
			due = early
		}
		t.note(k, due)
	}
	t.plain.Write(k, v, m)
}

func (t *expiring) expiry(written int64) int64 { return state.Add(written, t.TTL) }

func (t *expiring) note(k types.Ptr, due int64) {
	t.notes.Put(state.SortKey{Time: due, Key: k}, struct{}{})
}

// start finds out, before the first write, whether the saved rows need notes. They do if
// the TTL is new or has changed, or if another program has written them.
func (t *expiring) start() {
	if t.started {
		return
	}
	if t.started = true; t.notes.FirstTime() == state.End {
		*t.indexed = t.TTL
		for range t.rows.All() {
			*t.indexed = 0
			break
		}
	}
}

func (t *expiring) advance(in []int64) int64 {
	t.start()
	*t.reached = max(*t.reached, t.op.InputReached())
	if in[0] != state.End {
		*t.clock = max(*t.clock, in[0])
	} else {
		// The end expires nothing. The last watermark before it depends on how the
		// partitions have raced, and the highest of theirs does not.
		*t.clock = max(*t.clock, *t.reached)
	}
	if t.index() && (t.waiting == nil || t.waiting.release(max(*t.clock, in[0]))) {
		t.sweep()
	}
	return in[0]
}

// index gives each saved row a note, and reports whether it has finished.
func (t *expiring) index() bool {
	if *t.indexed == t.TTL {
		return true
	}
	for k, row := range t.rows.Scan(state.Range{Low: t.unindexed}) {
		if t.note(k, t.expiry(row.Time)); t.op.Fired() {
			t.unindexed = state.PastKey(k)
			return false
		}
	}
	*t.indexed = t.TTL
	return true
}

// sweep deletes the rows that have expired.
func (t *expiring) sweep() {
	for t.notes.FirstTime() <= *t.clock {
		at, _, _ := t.notes.First()
		t.notes.LoadAhead(state.Add(*t.clock, 1), t.rows.Load)
		t.notes.Delete(at)
		switch row := t.rows.Get(at.Key); {
		case row.Value == nil:
		case t.expiry(row.Time) <= *t.clock:
			t.expire(at.Key, t.expiry(row.Time))
		default:
			t.note(at.Key, t.expiry(row.Time))
		}
		if t.op.Fired() {
			return
		}
	}
}

func (t *expiring) expire(k types.Ptr, at int64) {
	t.meta = task.Meta{Time: t.op.OnTime(at), Watermark: t.op.Watermark}
	t.plain.Write(k, nil, &t.meta)
}
