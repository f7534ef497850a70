package join

import (
	"github.com/millrace-streams/millrace/internal/op/table"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// A Lookup joins each record of a stream to a table's row as of the record's time.
type Lookup struct {
	In   task.Shape
	Join Joiner

	// Inner leaves out the records that have no row.
	Inner bool
}

// Build returns what joins a record. One that is too late for the table also goes to late.
func (j Lookup) Build(o *task.Op, rows *table.View, out, late *task.Outlet) task.Emit {
	expiries, result := &Expiries{Op: o, Table: rows}, out.Shape().Value.New()
	return func(k, v types.Ptr, m *task.Meta) {
		if expiries.Note(k, m.Time, m) {
			late.Emit(k, v, m)
		}
		row, _ := rows.Lookup(k, m.Time, m)
		j.emit(o, out, result, k, v, row, m)
	}
}

// emit joins a record to its row, which may be nil. result is scratch space.
func (j *Lookup) emit(o *task.Op, out *task.Outlet, result, k, v, row types.Ptr, m *task.Meta) {
	if j.Inner && row == nil {
		return
	}
	if err := call(j.Join, result, k, v, row); err != nil {
		o.Fail(err, j.In, k, v, m)
		return
	}
	out.Emit(k, result, m)
}

// Wait puts a buffer before join, so that each record meets the table only when
// the table's watermark has passed it. Input 0 is the stream, and 1 the table.
func Wait(o *task.Op, schema state.Schema, rows *table.View, join task.Emit) task.Consumer {
	held := newBuffer(o, schema, bufferOrder(schema.Key), "buffer", rows)
	o.SaveWatermark(schema.Name)
	complete := o.State.Scalar(schema.Name+"/table-watermark", state.MinTime)

	// A table that is read far ahead must expire nothing that the stream needs.
	limit := rows.Clock.Limit()
	o.OnAdvance(func(in []int64) int64 {
		*complete = max(*complete, in[1])
		watermark := min(in[0], held.release(*complete, *complete, join, o.Fired))
		if watermark > *limit {
			o.FlushOutlets() // The results may look the table up again downstream.

			// The end of the stream says nothing about how far its time has come.
			if *limit = watermark; in[0] != state.End {
				rows.Clock.Tick()
			}
		}
		return watermark
	})
	return held.input(func(k, v types.Ptr, m *task.Meta) {
		// After a yield, older records may still be held.
		if m.Time < *complete && m.Time < held.oldest() {
			join(k, v, m)
		} else {
			held.hold(k, v, m)
		}
	}, func() int64 { return *complete })
}

// Delay puts a buffer before join, so that each record meets the table only when
// the stream's highest timestamp is grace past it. Input 0 is the stream.
func Delay(o *task.Op, schema state.Schema, rows *table.View, grace int64, join task.Emit) task.Consumer {
	order := bufferOrder(schema.Key)
	order.SeqLast = true // Records of equal time leave in order of key, as in Kafka Streams.
	held := newBuffer(o, schema, order, "buffer by key", rows)
	o.SaveWatermark(schema.Name)
	clock := o.State.Scalar(schema.Name+"/clock", state.MinTime)
	o.OnAdvance(func(in []int64) int64 {
		return min(in[0], held.release(state.Add(table.CatchUp(o, clock, in[0]), 1-grace), state.End, join, o.Fired))
	})
	yields := func() bool {
		if o.Pace != nil {
			o.FlushOutlets() // What is slow may be downstream.
		}
		return o.Pace.Yields()
	}
	passesBelow := func() int64 {
		if grace == 0 {
			return state.End
		}
		return state.Add(*clock, 1-grace)
	}
	return held.input(func(k, v types.Ptr, m *task.Meta) {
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
			oldest = held.release(limit, state.End, join, yields)
		}
		if m.Time < min(limit, oldest) {
			join(k, v, m)
		} else {
			held.hold(k, v, m)
		}
	}, passesBelow)
}
