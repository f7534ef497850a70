package op

import (
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// A Buffer holds records in state, and gives them back in time order.
type Buffer[K comparable, V any] struct {
	queue *state.Queue[state.Timed[int64], task.Record[K, V]]
	count *int64 // of all records ever held, to keep those of equal time in order
	taken task.Record[K, V]
}

// NewBuffer adds a Buffer to o's task.
func NewBuffer[K comparable, V any](o *task.Op, schema state.Schema[K, V]) *Buffer[K, V] {
	rows := state.Schema[state.Timed[int64], task.Record[K, V]]{
		Name:  schema.Name,
		Order: state.TimedOrder(state.TimeOrder),
		Codec: task.RecordCodec[K, V]{Key: schema.Order, Value: schema.Codec},
	}
	return &Buffer[K, V]{queue: state.NewQueue(o.State, rows, "buffer"), count: o.State.Scalar(schema.Name+"/count", 0)}
}

// Hold adds a record.
func (b *Buffer[K, V]) Hold(k K, v V, m *task.Meta) {
	*b.count++
	b.queue.Put(state.Timed[int64]{Time: m.Time, Tie: *b.count}, task.Record[K, V]{Key: k, Value: v, Meta: *m})
}

// Release emits the records with times below limit. It returns the time of the
// oldest that is left, or [state.End].
func (b *Buffer[K, V]) Release(limit int64, emit task.Emit[K, V]) (oldest int64) {
	for {
		at, r, ok := b.queue.First()
		if !ok {
			return state.End
		}
		if at.Time >= limit {
			return at.Time
		}
		b.queue.Delete(at)
		b.taken = r
		emit(r.Key, r.Value, &b.taken.Meta)
	}
}
