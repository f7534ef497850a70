package join

import (
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// bufferOrder is that of the records in a queue: by time, then by number among the
// task's records, then by record key. The last keeps the rows of two tasks
// apart when they are put together.
func bufferOrder(key *types.Key) state.Order { return state.Order{Time: true, Seq: true, Key: key} }

// A buffer holds records in state, and gives them back in time order.
type buffer struct {
	queue        *state.Queue[task.Held]
	table        task.Loader // that they will look up
	keys, values *types.Pool
	count        *int64 // of all records ever held, to keep those of equal time in order
	taken        task.Meta
}

// newBuffer adds a buffer to o's task. The order settles which of the records of
// one time leaves first.
func newBuffer(o *task.Op, schema state.Schema, order state.Order, kind string, table task.Loader) *buffer {
	b := &buffer{table: table, values: types.NewPool(schema.Value), count: o.State.Scalar(schema.Name+"/count", 0)}
	order.Key, b.keys = order.Key.Pooled()
	b.queue = state.NewQueue(o.State, task.HeldRows(schema, order, false), kind)
	return b
}

// hold adds a record.
func (b *buffer) hold(k, v types.Ptr, m *task.Meta) {
	*b.count++
	b.queue.Put(state.SortKey{Time: m.Time, Seq: *b.count, Key: k}, task.Hold(b.values.Type, v, m))
}

// oldest returns the time of the oldest record, or [state.End].
func (b *buffer) oldest() int64 { return b.queue.FirstTime() }

// input returns the Consumer that calls take for each record. Only those with times from
// until's result on are held, so it loads the table's rows for the others alone.
func (b *buffer) input(take task.Emit, until func() int64) task.Consumer {
	var passing types.Selection
	each := task.EachRecord(take)
	return func(batch *task.Batch, rows types.Selection) {
		limit := until()
		passing = passing[:0]
		for _, i := range rows {
			if batch.Meta[i].Time < limit {
				passing = append(passing, i)
			}
		}
		if len(passing) > 0 {
			b.table.Load(batch.Keys, passing)
		}
		each(batch, rows)
	}
}

// release emits the records with times below limit, until stop returns true after
// one. It loads the table's rows for those below ahead, which are soon to follow. It
// returns the time of the oldest that is left, or [state.End].
func (b *buffer) release(limit, ahead int64, emit task.Emit, stop func() bool) int64 {
	for stopped := false; ; stopped = stop() {
		at, r, ok := b.queue.First()
		if !ok {
			return state.End
		}
		if at.Time >= limit || stopped {
			return at.Time
		}
		b.queue.LoadAhead(ahead, b.table.Load)
		key := b.queue.Remove(at)
		b.taken = r.Meta
		emit(at.Key, r.Value, &b.taken)
		b.keys.Free(key)
		b.values.Free(r.Value)
	}
}
