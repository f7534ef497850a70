package join

import (
	"slices"

	"github.com/millrace-streams/millrace/internal/op/table"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// A ForeignJoin joins each row of the left table to the right table's row for its
// foreign key.
//
// It takes three stages. Beside the left table, Subscribe tells the owner of each
// foreign key which rows refer to it. That owner keeps the right row, and Answer sends
// those rows' keys a copy, then and whenever it changes. Build gets the left table's
// changes and the answers, and joins them. While an answer is on its way, the row's
// result stays as it was.
//
// The messages about one left key and one foreign key take one path, and so stay
// in order, as do the left key's own changes. The last stage keeps the latest of
// each, so however the paths race it ends with the same rows.
type ForeignJoin struct {
	ForeignKey KeyFunc
	Join       Joiner

	// Inner leaves out the left rows that have no right row, and Anti those that have one.
	Inner, Anti bool

	// The stores, from [ForeignJoin.SetTables]. Right and Subscribers are those of the
	// second stage. Answers is kept by left key and then foreign key.
	Left, Right, Subscribers, Answers state.Schema

	answer answerType
}

// A Subscription begins or ends the answers to a left key. Its fields' names are in
// repartition topics.
type Subscription[K comparable] struct {
	Key K
	End bool
}

func subscriptionParts(t *types.Type, subscription types.Ptr) (key types.Ptr, end *bool) {
	return t.Field(subscription, 0), types.As[bool](t.Field(subscription, 1))
}

// SetTables takes the stores for the two tables' rows, and names the others after name.
func (j *ForeignJoin) SetTables(name string, left, right state.Schema) {
	j.Left, j.Right, j.answer = left, right, answerOf(right.Key.Type, right.Value)
	j.Subscribers = state.KeysOnly(name+"/subscribers", left.Key)
	j.Answers = state.Schema{
		Name: name + "/answers", Key: types.Tuple(0, left.Key, right.Key),
		Value: j.answer.optional.Type, Codec: j.answer.optional.codec(right.Codec),
	}
}

// AnswerShape returns that of the second stage's output.
func (j *ForeignJoin) AnswerShape() task.Shape {
	return task.Shape{Key: j.Left.Key, Value: j.answer.Type, Codec: j.answer.codec}
}

// foreignKey computes that of a row in to. It returns nil if there is no row, or that has none.
func (j *ForeignJoin) foreignKey(to, k, row types.Ptr) (f types.Ptr, err error) {
	if row == nil {
		return nil, nil
	}
	err = state.Try(func() {
		if j.ForeignKey(to, k, row) {
			j.Right.Key.MustNormalize(to)
			f = to
		}
	})
	return f, err
}

func (j *ForeignJoin) fail(o *task.Op, cause error, k, left types.Ptr, m *task.Meta) {
	o.Fail(cause, task.Shape{Key: j.Left.Key, Value: j.Left.Value}, k, left, m)
}

// Subscribe turns the left table's changes of foreign key into a [Subscription] each.
func (j *ForeignJoin) Subscribe(o *task.Op, out *task.Outlet) task.Consumer {
	oldKey, newKey, subscription := j.Right.Key.New(), j.Right.Key.New(), out.Shape().Value.New()
	subscriber, ends := subscriptionParts(out.Shape().Value, subscription)
	return task.EachChange(func(k types.Ptr, c task.Change, m *task.Meta) {
		if outOfOrder(o, c) {
			return
		}
		// An old row that fails did so when it was new, and never subscribed.
		from, _ := j.foreignKey(oldKey, k, c.Old)
		to, err := j.foreignKey(newKey, k, c.New)
		if err != nil {
			j.fail(o, err, k, c.New, m)
		}
		if from != nil && to != nil && j.Right.Key.Equal(from, to) {
			return
		}
		if j.Left.Key.Copy(subscriber, k); from != nil {
			*ends = true
			out.Emit(from, subscription, m)
		}
		if to != nil {
			*ends = false
			out.Emit(to, subscription, m)
		}
	})
}

// Answer returns the inputs for the subscriptions, which have the given Type, and for the
// right table's changes. out must lead to a shuffle, which leaves the subscribers alone.
func (j *ForeignJoin) Answer(o *task.Op, subscription *types.Type, out *task.Outlet) (subscriptions, changes task.Consumer) {
	rows := state.NewMap(o.State, j.Right, state.KeyValueKind)
	keys := state.Rows[struct{}]{Name: j.Subscribers.Name, Order: state.Order{Key: j.Left.Key}, Codec: state.Nothing{}}
	subscribers, answer := state.NewSeries(o.State, j.Right.Key, keys, "subscribers"), j.answer.New()
	subscribe := func(f, s types.Ptr, m *task.Meta) {
		k, ends := subscriptionParts(subscription, s)
		if *ends {
			subscribers.Write(f).Delete(state.ByKey(k))
			j.answer.set(answer, f, nil, answerHeader{Last: true})
		} else {
			subscribers.Write(f).Put(state.ByKey(k), struct{}{})
			kept := rows.Get(f)
			row, time := table.Dated(kept.Value, kept.Time)
			j.answer.set(answer, f, row, answerHeader{Time: time, First: true})
		}
		out.Emit(k, answer, m)
	}
	update := func(f types.Ptr, c task.Change, m *task.Meta) {
		if outOfOrder(o, c) {
			return
		}
		if c.New != nil {
			rows.Put(f, c.New, m.Time)
		} else {
			rows.Delete(f)
		}
		row, time := table.Dated(c.New, m.Time)
		j.answer.set(answer, f, row, answerHeader{Time: time})
		for subscriber := range subscribers.Read(f).Scan(state.Range{}) {
			out.Emit(subscriber.Key, answer, m)
		}
	}
	return task.EachRecord(subscribe, rows, touch(subscribers.Touch)), task.EachChange(update, touch(rows.Touch), subscribers)
}

// Build adds the last stage to o's task. It returns the inputs for the left table's
// changes and for the answers, and the view of the results.
func (j *ForeignJoin) Build(o *task.Op, results table.Spec, out *task.Outlet) (changes, answers task.Consumer, view table.View) {
	r := &resolver{
		ForeignJoin: j, op: o,
		lefts: state.NewMap(o.State, j.Left, state.KeyValueKind), answers: state.NewMap(o.State, j.Answers, state.KeyValueKind),
		results: results.Open(o, out), foreign: j.Right.Key.New(), pair: j.Answers.Key.New(), result: results.Value.New(),
	}
	r.view = r.results.View()
	r.references = newReferences(j.Right.Key, j.ForeignKey)
	r.pairs = j.Answers.Key.NewColumn(r.references.size)
	return r.onLefts, task.EachRecord(r.onAnswer, r.lefts, &r.view), r.view
}

// A resolver is the last stage of a [ForeignJoin] in one task.
type resolver struct {
	*ForeignJoin
	op             *task.Op
	lefts, answers *state.Map
	results        table.Table
	view           table.View

	references *references  // of the left rows in hand
	pairs      types.Column // and the keys of their answers

	foreign, pair, result types.Ptr // scratch
	meta                  task.Meta
}

// pairOf sets to to the key of an answer.
func (j *resolver) pairOf(to, k, f types.Ptr) types.Ptr {
	j.Left.Key.Copy(j.Answers.Key.Field(to, 0), k)
	j.Right.Key.Copy(j.Answers.Key.Field(to, 1), f)
	return to
}

// onLefts takes changes of the left table, once it has loaded their answers.
func (j *resolver) onLefts(b *task.Batch, rows types.Selection) {
	j.lefts.Touch(b.Keys, rows)
	j.view.Load(b.Keys, rows)
	for some := range slices.Chunk(rows, j.references.size) {
		j.references.compute(b, some)
		for _, n := range j.references.present {
			j.pairOf(j.pairs.At(n), b.Keys.At(some[n]), j.references.keys.At(n))
		}
		j.answers.Load(j.pairs, j.references.present)
		for n, i := range some {
			k, c, m := b.Change(i)
			j.onLeft(k, c, j.references.results[n], m)
		}
	}
}

// onLeft takes a change of the left table. Subscribe has counted the ones that
// are dropped, and reported the ones that fail.
func (j *resolver) onLeft(k types.Ptr, c task.Change, to reference, m *task.Meta) {
	if c.Stale {
		return
	}
	if c.New == nil || to.err != nil {
		j.lefts.Delete(k)
		j.write(k, nil, j.unsubscribeTime(k, c, m), m)
		return
	}
	j.lefts.Put(k, c.New, m.Time)
	if to.key == nil {
		j.join(k, c.New, nil, j.unsubscribeTime(k, c, m), m)
	} else if right := j.answers.Get(j.pairOf(j.pair, k, to.key)); right.Value != nil {
		j.join(k, c.New, j.answer.optional.get(right.Value), max(m.Time, right.Time), m)
	}
}

// unsubscribeTime returns the timestamp for a left row that no longer refers to any
// right one. An inner join's delete is no older than the right row that it leaves.
func (j *resolver) unsubscribeTime(k types.Ptr, c task.Change, m *task.Meta) int64 {
	if old, _ := j.foreignKey(j.foreign, k, c.Old); j.Inner && old != nil {
		if right := j.answers.Get(j.pairOf(j.pair, k, old)); right.Value != nil {
			return max(m.Time, right.Time)
		}
	}
	return m.Time
}

// onAnswer takes an answer. It is kept even if the left row does not refer to
// it, since the change that will may yet be on its way.
func (j *resolver) onAnswer(k, answer types.Ptr, m *task.Meta) {
	foreign, right, h := j.answer.parts(answer)
	if h.Last {
		j.answers.Delete(j.pairOf(j.pair, k, foreign))
		return
	}
	j.answers.Put(j.pairOf(j.pair, k, foreign), right, h.Time)
	left := j.lefts.Get(k)
	if f, _ := j.foreignKey(j.foreign, k, left.Value); f == nil || !j.Right.Key.Equal(f, foreign) {
		return
	}
	time := m.Time
	if h.First {
		time = max(time, left.Time, h.Time)
	}
	j.join(k, left.Value, j.answer.optional.get(right), time, m)
}

func (j *resolver) join(k, l, r types.Ptr, time int64, m *task.Meta) {
	var v types.Ptr
	if r != nil && !j.Anti || r == nil && !j.Inner {
		if err := call(j.Join, j.result, k, l, r); err != nil {
			j.fail(j.op, err, k, l, m)
		} else {
			v = j.result
		}
	}
	j.write(k, v, time, m)
}

// write sets k's result, or deletes it if it has one.
func (j *resolver) write(k, v types.Ptr, time int64, m *task.Meta) {
	if v == nil {
		if old, _ := j.view.Emitted(k); old == nil {
			return
		}
	}
	j.meta = *m
	j.meta.Time = time
	j.results.Write(k, v, &j.meta)
}
