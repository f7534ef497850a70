package op

import (
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// JoinTable joins each record to the table's row as of the record's time. An
// inner join leaves out the records that have none.
func JoinTable[K comparable, V, W, R any](o *task.Op, table *View[K, W], inner bool, join func(K, V, state.Maybe[W]) R, out *task.Outlet[K, R]) task.Emit[K, V] {
	return func(k K, v V, m *task.Meta) {
		row, _ := table.Lookup(k, m.Time, m)
		if inner && !row.Present {
			return
		}
		r, err := task.Try3(join, k, v, row)
		if err != nil {
			task.Fail(o, err, k, v, m)
			return
		}
		out.Emit(k, r, m)
	}
}

// Wait puts a buffer before join, so that each record meets the table only when
// the table's watermark has passed it. Input 0 is the stream, and 1 the table.
func Wait[K comparable, V, W any](o *task.Op, schema state.Schema[K, V], table *View[K, W], join task.Emit[K, V]) task.Emit[K, V] {
	held := newBuffer(o, schema, bufferKeyOrder(schema.Order), "buffer")
	o.SaveWatermark(schema.Name)
	complete := o.State.Scalar(schema.Name+"/table-watermark", state.MinTime)

	// A table that is read far ahead must expire nothing that the stream needs.
	limit := table.Clock.Limit()
	o.OnAdvance(func(in []int64) int64 {
		*complete = max(*complete, in[1])
		watermark := min(in[0], held.release(*complete, join, o.Fired))
		if watermark > *limit {
			// The end of the stream says nothing about how far its time has come.
			if *limit = watermark; in[0] != state.End {
				table.Clock.Tick()
			}
		}
		return watermark
	})
	return func(k K, v V, m *task.Meta) {
		// After a yield, older records may still be held.
		if m.Time < *complete && m.Time < held.oldest() {
			join(k, v, m)
		} else {
			held.hold(k, v, m)
		}
	}
}

// Delay puts a buffer before join, so that each record meets the table only when
// the stream's highest timestamp is grace past it. Input 0 is the stream.
func Delay[K comparable, V any](o *task.Op, schema state.Schema[K, V], grace int64, join task.Emit[K, V]) task.Emit[K, V] {
	// Records of equal time leave in order of key, as in Kafka Streams.
	held := newBuffer(o, schema, bufferKeyOrderByKey(schema.Order), "buffer by key")
	o.SaveWatermark(schema.Name)
	clock := o.State.Scalar(schema.Name+"/clock", state.MinTime)
	o.OnAdvance(func(in []int64) int64 {
		return min(in[0], held.release(state.Add(catchUp(o, clock, in[0]), 1-grace), join, o.Fired))
	})
	return func(k K, v V, m *task.Meta) {
		if m.Time > o.Horizon {
			// The clock may never get there.
			join(k, v, m)
			return
		}
		*clock = max(*clock, m.Time)
		limit := *clock + 1 - grace
		oldest := held.oldest()
		if oldest < limit {
			// The next advance releases what this leaves.
			restore := o.Detach()
			oldest = held.release(limit, join, o.Pace.Yields)
			restore()
		}
		if m.Time < min(limit, oldest) {
			join(k, v, m)
		} else {
			held.hold(k, v, m)
		}
	}
}

// catchUp returns the time for an operator whose clock is the highest timestamp
// that it has seen, and which holds the watermark for the records that it keeps.
// If something downstream waits for that watermark, the clock keeps up with the
// input's too, or one task whose keys had gone quiet would stall them all.
func catchUp(o *task.Op, clock *int64, watermark int64) int64 {
	if watermark == state.End {
		return state.End
	}
	if o.Timely {
		*clock = max(*clock, watermark)
	}
	return *clock
}
