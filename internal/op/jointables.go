package op

import (
	"slices"

	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// A TableJoin joins the rows of two tables by key.
//
// Each change meets the other side's row as that was last emitted. A row still
// in the record cache will not do: it may be undone there and never come, and
// the old results would not be the ones that went downstream.
type TableJoin[K comparable, L, R, V any] struct {
	// NeedsLeft and NeedsRight say which rows a result cannot be without.
	NeedsLeft, NeedsRight bool
	Join                  func(K, state.Maybe[L], state.Maybe[R]) V

	// WantsOld says that something downstream reads the old results.
	WantsOld bool

	Op    *task.Op
	Left  *View[K, L]
	Right *View[K, R]
	Out   *task.Outlet[K, Change[V]]

	// Results is set if one write can change both sides. The side whose change arrives
	// second has then changed already, so the old results have to be remembered.
	Results Table[K, V]

	results View[K, V]
	meta    task.Meta
}

func (j *TableJoin[K, L, R, V]) has(left, right bool) bool {
	return (left || right) && (left || !j.NeedsLeft) && (right || !j.NeedsRight)
}

// result reports a failure against m, unless that is nil. The row is then absent.
func (j *TableJoin[K, L, R, V]) result(k K, l state.Maybe[L], r state.Maybe[R], m *task.Meta) (v state.Maybe[V]) {
	if !j.has(l.Present, r.Present) {
		return v
	}
	value, err := task.Try3(j.Join, k, l, r)
	switch {
	case err == nil:
		return state.Just(value)
	case m == nil:
	case l.Present:
		task.Fail(j.Op, err, k, l.Value, m)
	default:
		task.Fail(j.Op, err, k, r.Value, m)
	}
	return v
}

// OnLeft takes a change of the left table.
func (j *TableJoin[K, L, R, V]) OnLeft(k K, c Change[L], m *task.Meta) {
	if outOfOrder(j.Op, c) {
		return
	}
	r, time := j.Right.Emitted(k)
	old := state.Maybe[V]{Present: j.has(c.Old.Present, r.Present)}
	if j.WantsOld {
		old = j.result(k, c.Old, r, nil)
	}
	j.emit(k, Change[V]{New: j.result(k, c.New, r, m), Old: old}, r.Present, time, m)
}

// OnRight takes a change of the right table.
func (j *TableJoin[K, L, R, V]) OnRight(k K, c Change[R], m *task.Meta) {
	if outOfOrder(j.Op, c) {
		return
	}
	l, time := j.Left.Emitted(k)
	old := state.Maybe[V]{Present: j.has(l.Present, c.Old.Present)}
	if j.WantsOld {
		old = j.result(k, l, c.Old, nil)
	}
	j.emit(k, Change[V]{New: j.result(k, l, c.New, m), Old: old}, l.Present, time, m)
}

// emit passes c on if the key has or had a result, or a row on the other side.
func (j *TableJoin[K, L, R, V]) emit(k K, c Change[V], other bool, otherTime int64, m *task.Meta) {
	if j.Results != nil {
		c.Old, _ = j.results.Emitted(k)
	}
	if !other && !c.New.Present && !c.Old.Present {
		return
	}
	j.meta = *m
	j.meta.Time = max(m.Time, otherTime)
	if j.Results != nil {
		j.Results.Write(k, c.New, &j.meta)
	} else {
		j.Out.Emit(k, c, &j.meta)
	}
}

// Open readies the join, and returns the view of its results.
func (j *TableJoin[K, L, R, V]) Open() View[K, V] {
	if j.Results != nil {
		j.results = j.Results.View()
		return j.results
	}
	return View[K, V]{
		Keys: slices.Concat(j.Left.Keys, j.Right.Keys),
		Lookup: func(k K, _ int64, m *task.Meta) (state.Maybe[V], int64) {
			l, leftTime := j.Left.Lookup(k, state.End, m)
			r, rightTime := j.Right.Lookup(k, state.End, m)
			return dated(j.result(k, l, r, m), max(leftTime, rightTime))
		},
		Emitted: func(k K) (state.Maybe[V], int64) {
			l, leftTime := j.Left.Emitted(k)
			r, rightTime := j.Right.Emitted(k)
			return dated(j.result(k, l, r, nil), max(leftTime, rightTime))
		},
	}
}

// outOfOrder counts a change that a join of tables drops for being so.
func outOfOrder[V any](o *task.Op, c Change[V]) bool {
	if c.Stale {
		o.Counts.Dropped++
	}
	return c.Stale
}
