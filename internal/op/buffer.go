package op

import (
	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/typeinfo"
)

// A bufferKey orders the records in a queue: by time, then by number among the
// task's records, then by record key. The last keeps the rows of two tasks
// apart when they are put together.
type bufferKey[K comparable] = state.Timed[state.Timed[K]]

func bufferKeyOf[K comparable](time, number int64, k K) bufferKey[K] {
	return bufferKey[K]{Time: time, Tie: state.Timed[K]{Time: number, Tie: k}}
}

func bufferKeyOrder[K comparable](key typeinfo.Order[K]) typeinfo.Order[bufferKey[K]] {
	return state.TimedOrder(state.TimedOrder(key))
}

// bufferKeyOrderByKey puts the key before the number.
func bufferKeyOrderByKey[K comparable](key typeinfo.Order[K]) typeinfo.Order[bufferKey[K]] {
	swapped := ReferenceOrder(key, state.TimeOrder)
	swap := func(t state.Timed[K]) Reference[K, int64] { return Reference[K, int64]{t.Tie, t.Time} }
	return state.TimedOrder(typeinfo.Order[state.Timed[K]]{
		Hasher:  state.TimedOrder(key).Hasher,
		Append:  func(dst []byte, t state.Timed[K]) []byte { return swapped.Append(dst, swap(t)) },
		Compare: func(a, b state.Timed[K]) int { return swapped.Compare(swap(a), swap(b)) },
		Decode: func(src []byte) (state.Timed[K], []byte, error) {
			r, rest, err := swapped.Decode(src)
			return state.Timed[K]{Time: r.Foreign, Tie: r.Key}, rest, err
		},
	})
}

// A keyless record is one whose key is in its row's key.
type keyless[V any] = task.Record[struct{}, V]

func keylessCodec[V any](value codec.Codec[V]) codec.Codec[keyless[V]] {
	return task.RecordCodec[struct{}, V]{Value: value, Key: typeinfo.Order[struct{}]{
		Append: func(dst []byte, _ struct{}) []byte { return dst },
		Decode: func(src []byte) (struct{}, []byte, error) { return struct{}{}, src, nil },
	}}
}

// A buffer holds records in state, and gives them back in time order.
type buffer[K comparable, V any] struct {
	queue *state.Queue[bufferKey[K], keyless[V]]
	count *int64 // of all records ever held, to keep those of equal time in order
	taken task.Meta
}

// newBuffer adds a buffer to o's task. The order settles which of the records of
// one time leaves first.
func newBuffer[K comparable, V any](o *task.Op, schema state.Schema[K, V], order typeinfo.Order[bufferKey[K]], kind string) *buffer[K, V] {
	rows := state.Schema[bufferKey[K], keyless[V]]{Name: schema.Name, Order: order, Codec: keylessCodec(schema.Codec)}
	return &buffer[K, V]{queue: state.NewQueue(o.State, rows, kind), count: o.State.Scalar(schema.Name+"/count", 0)}
}

// hold adds a record.
func (b *buffer[K, V]) hold(k K, v V, m *task.Meta) {
	*b.count++
	b.queue.Put(bufferKeyOf(m.Time, *b.count, k), keyless[V]{Value: v, Meta: *m})
}

// oldest returns the time of the oldest record, or [state.End].
func (b *buffer[K, V]) oldest() int64 { return firstTime(b.queue) }

// release emits the records with times below limit, until stop returns true after
// one. It returns the time of the oldest that is left, or [state.End].
func (b *buffer[K, V]) release(limit int64, emit task.Emit[K, V], stop func() bool) int64 {
	for stopped := false; ; stopped = stop() {
		at, r, ok := b.queue.First()
		if !ok {
			return state.End
		}
		if at.Time >= limit || stopped {
			return at.Time
		}
		b.queue.Delete(at)
		b.taken = r.Meta
		emit(at.Tie.Tie, r.Value, &b.taken)
	}
}

// firstTime returns the time at the head of a queue, or [state.End].
func firstTime[T comparable, V any](q *state.Queue[state.Timed[T], V]) int64 {
	if at, _, ok := q.First(); ok {
		return at.Time
	}
	return state.End
}
