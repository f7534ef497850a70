package order

import (
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// A queue is the records in state. A row's key is its position and then the record's
// key, so even the records of one time are read in order, however many they are.
type queue struct {
	*state.Queue[task.Held]
	key, tuple   *types.Key
	keys, values *types.Pool
	scratch      types.Ptr // a tuple

	// These are of the row that peek has found.
	at   state.SortKey
	held task.Held
	head position
}

var tiebreakKey, _ = types.KeyOf(types.Of[tiebreak]())

func newQueue(set *state.Set, schema state.Schema) queue {
	q := queue{key: schema.Key, values: types.NewPool(schema.Value)}
	q.tuple, q.keys = types.Tuple(1, tiebreakKey, schema.Key).Pooled()
	q.scratch = q.tuple.New()
	q.Queue = state.NewQueue(set, task.HeldRows(schema, state.Order{Time: true, Seq: true, Key: q.tuple}, false), "records to sort")
	return q
}

func (q *queue) tiebreakOf(at state.SortKey) *tiebreak {
	return types.As[tiebreak](q.tuple.Field(at.Key, 0))
}

func (q *queue) keyOf(at state.SortKey) types.Ptr { return q.tuple.Field(at.Key, 1) }

func (q *queue) put(p *position, k, v types.Ptr, m *task.Meta) {
	at := state.SortKey{Time: p.time, Seq: p.origin, Key: q.scratch}
	*q.tiebreakOf(at) = p.tiebreak
	q.key.Copy(q.keyOf(at), k)
	q.Put(at, task.Hold(q.values.Type, v, m))
}

// peek returns the position of the first row, or nil.
func (q *queue) peek() *position {
	var ok bool
	if q.at, q.held, ok = q.First(); !ok {
		return nil
	}
	q.head = position{q.at.Time, q.at.Seq, *q.tiebreakOf(q.at)}
	return &q.head
}

// next deletes the row that peek has found, and peeks again.
func (q *queue) next() *position {
	q.keys.Free(q.Remove(q.at))
	q.values.Free(q.held.Value)
	return q.peek()
}
