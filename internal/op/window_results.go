package op

import (
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// WindowResults keeps the rows of a windowed table downstream of its aggregation,
// each until the watermark is Linger past its window's End.
type WindowResults[WK comparable, V any] struct {
	Schema state.Schema[WK, V]
	End    func(WK) int64
	Linger int64
}

type resultRows[WK comparable, V any] struct {
	WindowResults[WK, V]
	queue *state.Queue[state.Timed[WK], task.Record[WK, V]]
	taken task.Record[WK, V]
}

func (r WindowResults[WK, V]) open(o *task.Op, kind string) *resultRows[WK, V] {
	return &resultRows[WK, V]{WindowResults: r, queue: state.NewQueue(o.State, state.Schema[state.Timed[WK], task.Record[WK, V]]{
		Name: r.Schema.Name, Order: state.TimedOrder(r.Schema.Order), Codec: task.RecordCodec[WK, V]{Key: r.Schema.Order, Value: r.Schema.Codec},
	}, kind)}
}

func (r *resultRows[WK, V]) write(k WK, v state.Maybe[V], m *task.Meta) {
	if at := (state.Timed[WK]{Time: r.End(k), Tie: k}); v.Present {
		r.queue.Put(at, task.Record[WK, V]{Key: k, Value: v.Value, Meta: *m})
	} else {
		r.queue.Delete(at)
	}
}

func (r *resultRows[WK, V]) get(k WK) (v state.Maybe[V], time int64) {
	if row, ok := r.queue.Get(state.Timed[WK]{Time: r.End(k), Tie: k}); ok {
		return state.Just(row.Value), row.Time
	}
	return v, state.MinTime
}

// take moves the next row that a watermark has outlived to r.taken, if there is one.
func (r *resultRows[WK, V]) take(watermark int64) bool {
	at, row, ok := r.queue.First()
	if ok = ok && state.Add(at.Time, r.Linger) <= watermark; ok {
		r.queue.Delete(at)
		r.taken = row
	}
	return ok
}

// Suppress emits each window's last row when it closes. hold returns the lowest
// timestamp that a window still open at a watermark can have.
func (r WindowResults[WK, V]) Suppress(o *task.Op, hold func(watermark int64) int64, out *task.Outlet[WK, Change[V]]) task.Emit[WK, Change[V]] {
	rows := r.open(o, "suppressed windows")
	watermark := o.State.Scalar(r.Schema.Name+"/watermark", state.MinTime)
	o.OnAdvance(func(in []int64) int64 {
		*watermark = max(*watermark, in[0])
		for row := &rows.taken; rows.take(*watermark); {
			row.Watermark = o.Watermark
			// Nothing downstream has seen the row before, so it has no old value.
			if out.Emit(row.Key, Change[V]{New: state.Just(row.Value)}, &row.Meta); o.Fired() {
				break
			}
		}
		return hold(*watermark)
	})
	return func(k WK, c Change[V], m *task.Meta) {
		if state.Add(r.End(k), r.Linger) <= *watermark {
			o.Counts.Late++
			return
		}
		rows.write(k, c.New, m)
	}
}

// Retain passes input 0 on, and keeps its rows for a join to look up until both
// that and the join's other side, input 1, have outlived them.
func (r WindowResults[WK, V]) Retain(o *task.Op, out *task.Outlet[WK, Change[V]]) (task.Emit[WK, Change[V]], View[WK, V]) {
	rows := r.open(o, "window results")
	outlived := state.MinTime
	o.OnAdvance(func(in []int64) int64 {
		outlived = min(in[0], in[1])
		for more := true; more; {
			more = rows.take(outlived) && !o.Fired()
		}
		return in[0]
	})
	view := View[WK, V]{Emitted: rows.get, Lookup: func(k WK, _ int64, _ *task.Meta) (state.Maybe[V], int64) { return rows.get(k) }}
	view.Expired = func(k WK, _ int64) bool {
		if state.Add(r.End(k), r.Linger) > outlived {
			return false
		}
		row, _ := rows.get(k)
		return !row.Present
	}
	return func(k WK, c Change[V], m *task.Meta) {
		c.Old, _ = rows.get(k)
		rows.write(k, c.New, m)
		out.Emit(k, c, m)
	}, view
}
