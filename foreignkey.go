package millrace

import (
	"github.com/millrace-streams/millrace/internal/op/join"
	"github.com/millrace-streams/millrace/internal/op/table"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
	"github.com/millrace-streams/millrace/internal/udf"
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
	j := innerJoin("JoinForeignKey", types.Of[V](), udf.Of3(join))
	return Table[K, V]{rel: j.foreign(left.rel, right.rel, keyFunc(foreignKey), types.Of[subscription[K]](), options)}
}

// LeftJoinForeignKey is like [JoinForeignKey], but has a row for each of the
// left table's.
func LeftJoinForeignKey[K, F comparable, L, R, V any](left Table[K, L], right Table[F, R], foreignKey func(K, L) Optional[F], join func(key K, l L, r Optional[R]) V, options ...Option) Table[K, V] {
	j := leftJoin("LeftJoinForeignKey", types.Of[V](), leftJoiner(join))
	return Table[K, V]{rel: j.foreign(left.rel, right.rel, keyFunc(foreignKey), types.Of[subscription[K]](), options)}
}

type subscription[K comparable] = join.Subscription[K]

// foreign adds the join of two tables by a foreign key.
func (j joining) foreign(left, right relation, foreignKey join.KeyFunc, subscription *types.Type, options []Option) relation {
	s := newStep(left.graph, j.kind, options)
	s.need(j.join != nil, "join")
	s.need(foreignKey != nil, "foreignKey")
	name := s.stateName(j.stateName(left, "-fk-join-", right))
	spec := &join.ForeignJoin{ForeignKey: foreignKey, Join: j.join, Inner: !j.keepsLeft}
	return s.foreign(name, spec, s.joinResults(name, changesOf(left.shape().Key, j.result)), left, right, subscription)
}

// foreign adds s as a join by a foreign key, whose stores are named after name.
func (s *step) foreign(name string, spec *join.ForeignJoin, results *table.Spec, left, right relation, subscription *types.Type) relation {
	s.Stateful, s.Ordered = true, true
	joined := stored(results)
	joined.storeOwners = s.self
	spec.SetTables(name, s.storeFor(name+"/left", left.flow), s.storeFor(name+"/right", right.flow))
	s.graph.Catalog().AddSharer(spec.Answers.Name, spec.Right.Name)
	s.Stores = append(s.Stores, spec.Left.Name, spec.Answers.Name)
	answers := s.answer(spec, s.subscribe(spec, left, subscription), right)

	// The answers have been through the left table's stage, so they cannot go back
	// there. Its changes come to them instead.
	changesIn, answersIn := s.connect(left.inNewStage()), s.connect(answers)
	joined.flow = s.output(left.flow, changesOf(left.shape().Key, results.Value))
	joined.lineage, s.Replay = name, table.Replay(joined.view)
	s.Build = func(o *task.Op) {
		onChange, onAnswer, view := spec.Build(o, *results, o.Outlet(joined.port))
		*joined.view.In(o.Task) = view
		changesIn.Subscribe(o, onChange)
		answersIn.Subscribe(o, onAnswer)
	}
	s.add()
	return joined
}

// subscribe returns the beginnings and ends of the left rows' references.
func (s *step) subscribe(spec *join.ForeignJoin, left relation, subscription *types.Type) flow {
	left.keepsRows(s)
	left.wantOld()
	subscriber := s.helper("Subscribe")
	subscriber.Rekeys = true
	return subscriber.pipe(left.flow, task.Shape{Key: spec.Right.Key, Value: subscription}, spec.Subscribe)
}

// answer returns the right rows that each left key refers to, as they change.
// It is always a new stage with its own copy of them. Sharing the right table's
// would fail if the left table were there too, so an edit elsewhere in the
// topology could leave the join with a new and empty copy.
func (s *step) answer(spec *join.ForeignJoin, subscriptions flow, right relation) flow {
	right.keepsRows(s)
	owner := s.helper("Answer")
	owner.Stateful, owner.Rekeys, owner.Stores = true, true, []string{spec.Right.Name, spec.Subscribers.Name}
	subscriptionsIn, changesIn := owner.connect(subscriptions), owner.connect(right.inNewStage())
	out := owner.output(subscriptions, spec.AnswerShape())
	owner.Build = func(o *task.Op) {
		onSubscription, onChange := spec.Answer(o, subscriptions.shape().Value, o.Outlet(out.port))
		subscriptionsIn.Subscribe(o, onSubscription)
		changesIn.Subscribe(o, onChange)
	}
	owner.add()
	return out
}
