package join

import (
	"slices"

	"github.com/millrace-streams/millrace/internal/op/table"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// A TableJoin joins the rows of two tables by key.
//
// Each change meets the other side's row as that was last emitted. A row still
// in the record cache will not do: it may be undone there and never come, and
// the old results would not be the ones that went downstream.
type TableJoin struct {
	Left, Right TableSide
	Join        Joiner

	// WantsOld says that something downstream reads the old results.
	WantsOld bool

	// Results is set if one write can change both sides. The side whose change arrives
	// second has then changed already, so the old results have to be remembered.
	Results *table.Spec

	op             *task.Op
	out            *task.Outlet
	value          *types.Type // of a result
	results        table.Table
	view           table.View
	newRow, oldRow types.Ptr // scratch
	meta           task.Meta
}

// A TableSide is one input of a [TableJoin].
type TableSide struct {
	Shape task.Shape
	Rows  *table.View

	// Needed says that a key has no result without a row on this side.
	Needed bool
}

// Build adds the operator to o's task, and returns its inputs and the view of its results.
func (j TableJoin) Build(o *task.Op, out *task.Outlet) (left, right task.Consumer, view table.View) {
	j.op, j.out, j.value = o, out, out.Shape().Value
	j.newRow, j.oldRow = j.value.New(), j.value.New()
	if j.Results != nil {
		spec := *j.Results
		spec.WantsOld = j.WantsOld
		j.results = spec.Open(o, out)
		j.view = j.results.View()
	} else {
		j.view = j.computed()
	}
	return task.EachChange(j.onLeft, j.Right.Rows), task.EachChange(j.onRight, j.Left.Rows), j.view
}

func (j *TableJoin) has(l, r types.Ptr) bool {
	return (l != nil || r != nil) && (l != nil || !j.Left.Needed) && (r != nil || !j.Right.Needed)
}

// result computes a row in to, or returns nil. It reports a failure against m, unless
// that is nil. The row is then absent.
func (j *TableJoin) result(to, k, l, r types.Ptr, m *task.Meta) types.Ptr {
	if !j.has(l, r) {
		return nil
	}
	switch err := call(j.Join, to, k, l, r); {
	case err == nil:
		return to
	case m == nil:
	case l != nil:
		j.op.Fail(err, j.Left.Shape, k, l, m)
	default:
		j.op.Fail(err, j.Right.Shape, k, r, m)
	}
	return nil
}

// old returns the [task.Change.Old] for the rows before a change.
func (j *TableJoin) old(k, l, r types.Ptr) types.Ptr {
	switch {
	case j.results != nil:
		old, _ := j.view.Emitted(k)
		return old
	case j.WantsOld:
		return j.result(j.oldRow, k, l, r, nil)
	case j.has(l, r):
		return j.value.Zero()
	}
	return nil
}

func (j *TableJoin) onLeft(k types.Ptr, c task.Change, m *task.Meta) {
	if !outOfOrder(j.op, c) {
		r, time := j.Right.Rows.Emitted(k)
		j.emit(k, task.Change{Old: j.old(k, c.Old, r), New: j.result(j.newRow, k, c.New, r, m)}, r, time, m)
	}
}

func (j *TableJoin) onRight(k types.Ptr, c task.Change, m *task.Meta) {
	if !outOfOrder(j.op, c) {
		l, time := j.Left.Rows.Emitted(k)
		j.emit(k, task.Change{Old: j.old(k, l, c.Old), New: j.result(j.newRow, k, l, c.New, m)}, l, time, m)
	}
}

// emit passes c on if the key has or had a result, or a row on the other side.
func (j *TableJoin) emit(k types.Ptr, c task.Change, other types.Ptr, otherTime int64, m *task.Meta) {
	if other == nil && c.New == nil && c.Old == nil {
		return
	}
	j.meta = *m
	j.meta.Time = max(m.Time, otherTime)
	if j.results != nil {
		j.results.Write(k, c.New, &j.meta)
	} else {
		j.out.EmitChange(k, c, &j.meta)
	}
}

// computed returns the view that joins the two sides' rows again.
func (j *TableJoin) computed() table.View {
	left, right := j.Left.Rows, j.Right.Rows
	return table.View{
		Keys: slices.Concat(left.Keys, right.Keys), Stores: slices.Concat(left.Stores, right.Stores),
		Lookup: func(k types.Ptr, _ int64, m *task.Meta) (types.Ptr, int64) {
			l, leftTime := left.Lookup(k, state.End, m)
			r, rightTime := right.Lookup(k, state.End, m)
			return table.Dated(j.result(j.value.New(), k, l, r, m), max(leftTime, rightTime))
		},
		Emitted: func(k types.Ptr) (types.Ptr, int64) {
			l, leftTime := left.Emitted(k)
			r, rightTime := right.Emitted(k)
			return table.Dated(j.result(j.value.New(), k, l, r, nil), max(leftTime, rightTime))
		},
	}
}
