package op

import (
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/typeinfo"
)

// A foreign-key join takes three stages. Beside the left table, Subscribe tells
// the owner of each foreign key which rows refer to it. That owner keeps the right
// row, and Answers sends those rows' keys a copy, then and whenever it changes.
// ForeignJoin gets the left table's changes and the answers, and joins them.
//
// The messages about one left key and one foreign key take one path, and so stay
// in order, as do the left key's own changes. The last stage keeps the latest of
// each, so however the paths race it ends with the same rows.

// A Subscription begins or ends the answers to a left key.
type Subscription[K comparable] struct {
	Key K
	End bool
}

// An Answer is the right row of a foreign key, on its way to a left key.
type Answer[F comparable, R any] struct {
	Foreign F
	Row     state.Maybe[R]
	Time    int64 // of the row

	// First marks the answer to a new subscription, and Last the one to its end.
	First, Last bool
}

// A Reference is a left key and a foreign key that it has subscribed to.
type Reference[K, F comparable] struct {
	Key     K
	Foreign F
}

// ReferenceOrder orders by left key, and then by foreign key.
func ReferenceOrder[K, F comparable](key typeinfo.Order[K], foreign typeinfo.Order[F]) typeinfo.Order[Reference[K, F]] {
	return typeinfo.Order[Reference[K, F]]{
		Hasher: typeinfo.HasherBy(key, func(r Reference[K, F]) K { return r.Key }),
		Append: func(dst []byte, r Reference[K, F]) []byte { return foreign.Append(key.Append(dst, r.Key), r.Foreign) },
		Decode: func(src []byte) (r Reference[K, F], rest []byte, err error) {
			if r.Key, rest, err = key.Decode(src); err == nil {
				r.Foreign, rest, err = foreign.Decode(rest)
			}
			return r, rest, err
		},
		Compare: func(a, b Reference[K, F]) int {
			if c := key.Compare(a.Key, b.Key); c != 0 {
				return c
			}
			return foreign.Compare(a.Foreign, b.Foreign)
		},
	}
}

// foreignKey returns that of a row, if there is a row and it has one.
func foreignKey[K, F comparable, L any](of func(K, L) state.Maybe[F], k K, row state.Maybe[L]) (f state.Maybe[F], err error) {
	if !row.Present {
		return f, nil
	}
	if f, err = task.Try(of, k, row.Value); !f.Present {
		return state.Maybe[F]{}, err
	}
	return f, nil
}

// Subscribe turns the left table's changes of foreign key into subscriptions.
func Subscribe[K, F comparable, L any](o *task.Op, of func(K, L) state.Maybe[F], out *task.Outlet[F, Subscription[K]]) task.Emit[K, Change[L]] {
	return func(k K, c Change[L], m *task.Meta) {
		if outOfOrder(o, c) {
			return
		}
		// An old row that fails did so when it was new, and never subscribed.
		from, _ := foreignKey(of, k, c.Old)
		to, err := foreignKey(of, k, c.New)
		if err != nil {
			task.Fail(o, err, k, c.New.Value, m)
		}
		if from == to {
			return
		}
		if from.Present {
			out.Emit(from.Value, Subscription[K]{Key: k, End: true}, m)
		}
		if to.Present {
			out.Emit(to.Value, Subscription[K]{Key: k}, m)
		}
	}
}

// Answers returns the inputs for the subscriptions and for the right table's
// changes. out must lead to a shuffle, which leaves the subscribers alone.
func Answers[K, F comparable, R any](o *task.Op, right state.Schema[F, R], keys state.Schema[K, struct{}], out *task.Outlet[K, Answer[F, R]]) (task.Emit[F, Subscription[K]], task.Emit[F, Change[R]]) {
	rows, subscribers := state.NewMap(o.State, right), state.NewSeries(o.State, right.Order, keys, "subscribers")
	subscribe := func(f F, s Subscription[K], m *task.Meta) {
		if s.End {
			subscribers.Open(f).Delete(s.Key)
			out.Emit(s.Key, Answer[F, R]{Foreign: f, Last: true}, m)
			return
		}
		subscribers.Open(f).Put(s.Key, struct{}{})
		kept := rows.Get(f)
		row, time := dated(state.Maybe[R]{Value: kept.Value, Present: kept.Present}, kept.Time)
		out.Emit(s.Key, Answer[F, R]{Foreign: f, Row: row, Time: time, First: true}, m)
	}
	return subscribe, func(f F, c Change[R], m *task.Meta) {
		if outOfOrder(o, c) {
			return
		}
		if c.New.Present {
			rows.Put(f, c.New.Value, m.Time)
		} else {
			rows.Delete(f)
		}
		row, time := dated(c.New, m.Time)
		for k := range subscribers.Read(f).Scan(state.Range[K]{}) {
			out.Emit(k, Answer[F, R]{Foreign: f, Row: row, Time: time}, m)
		}
	}
}

// A ForeignJoin joins each left row to the answer for its foreign key. While
// that is on its way, the row's result stays as it was.
type ForeignJoin[K, F comparable, L, R, V any] struct {
	Inner      bool
	ForeignKey func(K, L) state.Maybe[F]
	Join       func(K, L, state.Maybe[R]) V

	Op      *task.Op
	Lefts   *state.Map[K, L]
	Rights  *state.Map[Reference[K, F], state.Maybe[R]]
	Results Table[K, V]

	results View[K, V]
	meta    task.Meta
}

// Open readies the join, and returns the view of its results.
func (j *ForeignJoin[K, F, L, R, V]) Open() View[K, V] {
	j.results = j.Results.View()
	return j.results
}

// OnLeft takes a change of the left table. Subscribe has counted the ones that
// are dropped, and reported the ones that fail.
func (j *ForeignJoin[K, F, L, R, V]) OnLeft(k K, c Change[L], m *task.Meta) {
	if c.Stale {
		return
	}
	f, err := foreignKey(j.ForeignKey, k, c.New)
	if !c.New.Present || err != nil {
		j.Lefts.Delete(k)
		j.write(k, state.Maybe[V]{}, j.unsubscribeTime(k, c, m), m)
		return
	}
	j.Lefts.Put(k, c.New.Value, m.Time)
	if !f.Present {
		j.join(k, c.New.Value, state.Maybe[R]{}, j.unsubscribeTime(k, c, m), m)
	} else if right := j.Rights.Get(Reference[K, F]{k, f.Value}); right.Present {
		j.join(k, c.New.Value, right.Value, max(m.Time, right.Time), m)
	}
}

// unsubscribeTime returns the timestamp for a left row that no longer refers to any
// right one. An inner join's delete is no older than the right row that it leaves.
func (j *ForeignJoin[K, F, L, R, V]) unsubscribeTime(k K, c Change[L], m *task.Meta) int64 {
	if old, _ := foreignKey(j.ForeignKey, k, c.Old); j.Inner && old.Present {
		if right := j.Rights.Get(Reference[K, F]{k, old.Value}); right.Present {
			return max(m.Time, right.Time)
		}
	}
	return m.Time
}

// OnAnswer takes an answer. It is kept even if the left row does not refer to
// it, since the change that will may yet be on its way.
func (j *ForeignJoin[K, F, L, R, V]) OnAnswer(k K, a Answer[F, R], m *task.Meta) {
	if a.Last {
		j.Rights.Delete(Reference[K, F]{k, a.Foreign})
		return
	}
	j.Rights.Put(Reference[K, F]{k, a.Foreign}, a.Row, a.Time)
	left := j.Lefts.Get(k)
	if f, _ := foreignKey(j.ForeignKey, k, state.Maybe[L]{Value: left.Value, Present: left.Present}); f != state.Just(a.Foreign) {
		return
	}
	time := m.Time
	if a.First {
		time = max(time, left.Time, a.Time)
	}
	j.join(k, left.Value, a.Row, time, m)
}

func (j *ForeignJoin[K, F, L, R, V]) join(k K, l L, r state.Maybe[R], time int64, m *task.Meta) {
	var v state.Maybe[V]
	if r.Present || !j.Inner {
		var err error
		if v.Value, err = task.Try3(j.Join, k, l, r); err != nil {
			task.Fail(j.Op, err, k, l, m)
		}
		v.Present = err == nil
	}
	j.write(k, v, time, m)
}

// write sets k's result, or deletes it if it has one.
func (j *ForeignJoin[K, F, L, R, V]) write(k K, v state.Maybe[V], time int64, m *task.Meta) {
	if !v.Present {
		if old, _ := j.results.Emitted(k); !old.Present {
			return
		}
	}
	j.meta = *m
	j.meta.Time = time
	j.Results.Write(k, v, &j.meta)
}
