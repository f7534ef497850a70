package millrace

import (
	"github.com/millrace-streams/millrace/internal/op"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// JoinForeignKey joins each row of the left table to the right table's row for
// its foreign key, and leaves out the rows that have no such key or row. The
// result has the left table's keys and is not versioned. foreignKey must give
// the same answer whenever it is called for a row.
//
// A left update's result has the later of the two rows' timestamps, and a right
// update's results have its own. The writes to a versioned table that are out of
// order are dropped and counted. A result that is overtaken while its right row
// is being fetched is never emitted, and a delete is emitted only for a row that
// is there.
func JoinForeignKey[K, F comparable, L, R, V any](left Table[K, L], right Table[F, R], foreignKey func(K, L) Optional[F], join func(key K, l L, r R) V, options ...Option) Table[K, V] {
	s := newStep(left.flow.graph, "JoinForeignKey", options)
	s.need(join != nil, "join")
	return joinForeignKey(s, "-fk-join-", left, right, foreignKey, op.ForeignJoin[K, F, L, R, V]{
		Inner: true, Join: func(k K, l L, r state.Maybe[R]) V { return join(k, l, r.Value) },
	})
}

// LeftJoinForeignKey is like [JoinForeignKey], but has a row for each of the
// left table's.
func LeftJoinForeignKey[K, F comparable, L, R, V any](left Table[K, L], right Table[F, R], foreignKey func(K, L) Optional[F], join func(key K, l L, r Optional[R]) V, options ...Option) Table[K, V] {
	s := newStep(left.flow.graph, "LeftJoinForeignKey", options)
	s.need(join != nil, "join")
	return joinForeignKey(s, "-left-fk-join-", left, right, foreignKey, op.ForeignJoin[K, F, L, R, V]{
		Join: func(k K, l L, r state.Maybe[R]) V { return join(k, l, Optional[R](r)) },
	})
}

func joinForeignKey[K, F comparable, L, R, V any](s *step, infix string, left Table[K, L], right Table[F, R], foreignKey func(K, L) Optional[F], join op.ForeignJoin[K, F, L, R, V]) Table[K, V] {
	s.need(foreignKey != nil, "foreignKey")
	s.Stateful, s.Ordered = true, true
	normalize := normalizer[F]()
	join.ForeignKey = func(k K, l L) state.Maybe[F] {
		f := foreignKey(k, l)
		if f.Present && normalize != nil {
			f.Value = normalize(f.Value)
		}
		return state.Maybe[F](f)
	}
	name := s.stateName(left.flow.lineage + infix + right.flow.lineage)
	results, joined := joinResults[K, V](s, name)
	lefts := schemaOf[K, L](s, name+"/left", nil, left.codec)
	rows := schemaOf[F, R](s, name+"/right", nil, right.codec)
	rights := state.Schema[op.Reference[K, F], state.Maybe[R]]{
		Name: name + "/answers", Order: op.ReferenceOrder(results.Order, rows.Order), Codec: state.MaybeCodec[R]{Of: rows.Codec},
	}
	s.graph.Catalog().AddSharer(rights.Name, rows.Name)
	subscribers := state.Schema[K, struct{}]{Name: name + "/subscribers", Order: results.Order, Codec: state.Nothing{}}
	s.Stores = append(s.Stores, lefts.Name, rights.Name)
	answers := answer(s, subscribe(s, left, join.ForeignKey), right, rows, subscribers)

	// The answers have been through the left table's stage, so they cannot go back
	// there. Its changes come to them instead.
	changes := left.flow
	changes.scattered = true
	onLeft, onAnswer := connect(s, changes), connect(s, answers)
	joined.flow = output[K, op.Change[V]](s, left.flow)
	joined.flow.lineage, joined.flow.scattered, s.Replay = name, false, op.Replay(joined.view)
	s.Build = func(o *task.Op) {
		j := join
		j.Op, j.Lefts, j.Rights = o, state.NewMap(o.State, lefts), state.NewMap(o.State, rights)
		j.Results = results.Open(o, joined.flow.port.In(o.Task))
		*joined.view.In(o.Task) = j.Open()
		onLeft.Subscribe(o.Task, j.OnLeft)
		onAnswer.Subscribe(o.Task, j.OnAnswer)
	}
	s.add()
	return joined
}

// subscribe returns the beginnings and ends of the left rows' references.
func subscribe[K, F comparable, L any](join *step, left Table[K, L], foreignKey func(K, L) state.Maybe[F]) flow[F, op.Subscription[K]] {
	left.keepsRows(join)
	left.wantOld()
	s := join.helper("Subscribe")
	s.Rekeys = true
	out := pipe(s, left.flow, func(o *task.Op, out *task.Outlet[F, op.Subscription[K]]) task.Emit[K, op.Change[L]] {
		return op.Subscribe(o, foreignKey, out)
	})
	out.scattered = true
	return out
}

// answer returns the right rows that each left key refers to, as they change.
// It is always a new stage with its own copy of them. Sharing the right table's
// would fail if the left table were there too, so an edit elsewhere in the
// topology could leave the join with a new and empty copy.
func answer[K, F comparable, R any](join *step, subscriptions flow[F, op.Subscription[K]], right Table[F, R], rows state.Schema[F, R], subscribers state.Schema[K, struct{}]) flow[K, op.Answer[F, R]] {
	right.keepsRows(join)
	s := join.helper("Answer")
	s.Stateful, s.Rekeys, s.Stores = true, true, []string{rows.Name, subscribers.Name}
	changes := right.flow
	changes.scattered = true
	onSubscription, onRight := connect(s, subscriptions), connect(s, changes)
	out := output[K, op.Answer[F, R]](s, subscriptions)
	s.Build = func(o *task.Op) {
		subscription, update := op.Answers(o, rows, subscribers, out.port.In(o.Task))
		onSubscription.Subscribe(o.Task, subscription)
		onRight.Subscribe(o.Task, update)
	}
	s.add()
	return out
}
