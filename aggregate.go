package millrace

import (
	"github.com/millrace-streams/millrace/internal/op"
	"github.com/millrace-streams/millrace/internal/task"
)

// Count returns the table of how many records each key has had.
func Count[K comparable, V any](s Stream[K, V], store TableStore[K, int64], options ...Option) Table[K, int64] {
	st := newStep(s.flow.graph, "Count", options)
	spec, fold := counting[K, V](st, store.declare())
	return aggregate(st, s, spec, fold)
}

// Reduce returns the table of each key's values combined by add, starting from
// its first. add may change total in place, and may return v or keep parts of it:
// if V has maps, slices or pointers, v is a copy.
func Reduce[K comparable, V any](s Stream[K, V], store TableStore[K, V], add func(key K, total, v V) V, options ...Option) Table[K, V] {
	st := newStep(s.flow.graph, "Reduce", options)
	spec, fold := reducing(st, store.declare(), s.codec, add)
	return aggregate(st, s, spec, fold)
}

// Aggregate returns the table of each key's values folded by add into an
// accumulator, which starts as the store's Initial. add may change it in place,
// and may keep parts of v. It must not change v itself.
func Aggregate[K comparable, V, A any](s Stream[K, V], store TableStore[K, A], add func(key K, acc A, v V) A, options ...Option) Table[K, A] {
	st := newStep(s.flow.graph, "Aggregate", options)
	spec, fold := aggregating(st, store.declare(), add)
	return aggregate(st, s, spec, fold)
}

func aggregate[K comparable, V, A any](st *step, s Stream[K, V], spec op.Spec[K, A], fold op.Fold[K, V, A]) Table[K, A] {
	return keep(st, s.flow, spec, func(o *task.Op, rows op.Table[K, A]) task.Emit[K, V] {
		one, batch := op.Aggregate(o, rows, fold)
		edgeOf[K, V](st).Offer(o.Task, batch)
		return one
	})
}
