package window

import (
	"time"

	"github.com/millrace-streams/millrace/internal/op/table"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// Results keeps the rows of a windowed table downstream of its aggregation, each until
// the watermark is Linger past its window's end. Its key is a millrace.Windowed.
type Results struct {
	Schema state.Schema
	Linger int64
}

type resultRows struct {
	Results
	queue *state.Queue[task.Held]
	taken task.Held
}

func (r Results) open(o *task.Op, kind string) *resultRows {
	rows := task.HeldRows(r.Schema, state.Order{Time: true, Key: r.Schema.Key}, true)
	return &resultRows{Results: r, queue: state.NewQueue(o.State, rows, kind)}
}

// place returns that of a row, which is by the end of its window.
func (r *resultRows) place(k types.Ptr) state.SortKey {
	return state.SortKey{Time: types.As[time.Time](r.Schema.Key.Field(k, endField)).UnixMilli(), Key: k}
}

func (r *resultRows) outlived(at state.SortKey, watermark int64) bool {
	return state.Add(at.Time, r.Linger) <= watermark
}

func (r *resultRows) write(k, v types.Ptr, m *task.Meta) {
	if v == nil {
		r.queue.Delete(r.place(k))
		return
	}
	row := task.Hold(r.Schema.Value, v, m)
	row.Key = r.Schema.Key.Box(k)
	r.queue.Put(r.place(k), row)
}

func (r *resultRows) get(k types.Ptr) (v types.Ptr, time int64) {
	if row, ok := r.queue.Get(r.place(k)); ok {
		return row.Value, row.Time
	}
	return nil, state.MinTime
}

// take moves the next row that a watermark has outlived to r.taken, if there is one.
func (r *resultRows) take(watermark int64) bool {
	at, row, ok := r.queue.First()
	if ok = ok && r.outlived(at, watermark); ok {
		r.queue.Delete(at)
		r.taken = row
	}
	return ok
}

// Suppress emits each window's last row when it closes. hold returns the lowest
// timestamp that a window still open at a watermark can have.
func (r Results) Suppress(o *task.Op, hold func(watermark int64) int64, out *task.Outlet) task.Consumer {
	rows := r.open(o, "suppressed windows")
	watermark := o.State.Scalar(r.Schema.Name+"/watermark", state.MinTime)
	o.OnAdvance(func(in []int64) int64 {
		*watermark = max(*watermark, in[0])
		for row := &rows.taken; rows.take(*watermark); {
			row.Watermark = o.Watermark
			// Nothing downstream has seen the row before, so it has no old value.
			if out.EmitChange(row.Key, task.Change{New: row.Value}, &row.Meta); o.Fired() {
				break
			}
		}
		return hold(*watermark)
	})
	return task.EachChange(func(k types.Ptr, c task.Change, m *task.Meta) {
		if rows.outlived(rows.place(k), *watermark) {
			o.Counts.Late++
			return
		}
		rows.write(k, c.New, m)
	})
}

// Retain passes input 0 on, and keeps its rows for a join to look up until both
// that and the join's other side, input 1, have outlived them.
func (r Results) Retain(o *task.Op, out *task.Outlet) (task.Consumer, table.View) {
	rows := r.open(o, "window results")
	watermark := state.MinTime
	o.OnAdvance(func(in []int64) int64 {
		watermark = min(in[0], in[1])
		for more := true; more; {
			more = rows.take(watermark) && !o.Fired()
		}
		return in[0]
	})
	view := table.View{Emitted: rows.get, Lookup: func(k types.Ptr, _ int64, _ *task.Meta) (types.Ptr, int64) { return rows.get(k) }}
	view.Expired = func(k types.Ptr, _ int64) bool {
		if !rows.outlived(rows.place(k), watermark) {
			return false
		}
		row, _ := rows.get(k)
		return row == nil
	}
	return task.EachChange(func(k types.Ptr, c task.Change, m *task.Meta) {
		c.Old, _ = rows.get(k)
		rows.write(k, c.New, m)
		out.EmitChange(k, c, m)
	}), view
}
