package millrace

import (
	"github.com/millrace-streams/millrace/internal/op/aggregator"
	"github.com/millrace-streams/millrace/internal/types"
	"github.com/millrace-streams/millrace/internal/udf"
)

// An Aggregator is a ready way to get a result R from values V, such as [Sum]. Pass it to
// [Summarize], [SummarizeWindows], [SummarizeGroups] or [FoldWith], or make one of several
// with [Combine]. Package sketch has approximate ones.
//
// Its result does not depend on the order in which records arrive. A record fails if a
// function panics for it, or gives a NaN to anything but [First] and [Last]. It then goes to
// the failure policy, and counts in none of the aggregators that are combined.
type Aggregator[V, R any] aggregator.Typed[V, R]

// Number is any integer or float, or a type defined from one, such as [time.Duration].
type Number interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~float32 | ~float64
}

func ready[V, R any](f aggregator.Function, read udf.Func1) Aggregator[V, R] {
	return Aggregator[V, R](aggregator.New[V, R](aggregator.Single(f, read, types.Of[R]())))
}

func (a Aggregator[V, R]) erase() aggregator.Spec { return aggregator.Typed[V, R](a).Spec() }

// CountAll counts records.
func CountAll[V any]() Aggregator[V, int64] { return ready[V, int64](aggregator.Count(), nil) }

// Sum adds up a number of each record, exactly. A sum of floats is rounded only once, at the
// end. A result that does not fit an integer N goes to the failure policy, and its row is absent.
func Sum[V any, N Number](of func(V) N) Aggregator[V, N] {
	return ready[V, N](aggregator.Sum(types.Of[N]()), udf.Of1(of))
}

// Mean divides the exact sum by the number of records.
func Mean[V any, N Number](of func(V) N) Aggregator[V, float64] {
	return ready[V, float64](aggregator.Mean(types.Of[N]()), udf.Of1(of))
}

// Min gives the least value. T can be any type that a key can, and is ordered likewise, so a
// struct goes field by field. Its fields must be exported. On a table, Min keeps a row for
// each distinct value.
func Min[V any, T comparable](of func(V) T) Aggregator[V, T] {
	return ready[V, T](aggregator.Min(types.Of[T]()), udf.Of1(of))
}

// Max is [Min] for the greatest value.
func Max[V any, T comparable](of func(V) T) Aggregator[V, T] {
	return ready[V, T](aggregator.Max(types.Of[T]()), udf.Of1(of))
}

// First gives the value of the record with the lowest timestamp. Of several from one source
// partition that is the one read first, and other ties go the same way in every replay.
// It cannot be used on a table.
func First[V, T any](of func(V) T) Aggregator[V, T] {
	return ready[V, T](aggregator.First(types.Of[T]()), udf.Of1(of))
}

// Last is [First] for the highest timestamp, and the record read last.
func Last[V, T any](of func(V) T) Aggregator[V, T] {
	return ready[V, T](aggregator.Last(types.Of[T]()), udf.Of1(of))
}

// CountDistinct counts the different values, exactly. T can be any type that a key can.
// It keeps a row for each, so they need not fit in memory.
func CountDistinct[V any, T comparable](of func(V) T) Aggregator[V, int64] {
	return ready[V, int64](aggregator.Distinct(types.Of[T]()), udf.Of1(of))
}

// A Field is an aggregator of values V, and the field that [Combine] puts its result in.
type Field[V any] struct {
	_      [0]func(V)
	target aggregator.Target
}

// Into says which field gets the result, for [Combine].
func (a Aggregator[V, R]) Into(field *R) Field[V] {
	return Field[V]{target: aggregator.Target{Spec: a.erase(), At: types.Ptr(field)}}
}

// IntoOptional is [Aggregator.Into] for a field that is absent while the aggregator has no
// result. In a cogroup, a minimum or a mean has none until its own input has had a record.
func (a Aggregator[V, R]) IntoOptional(field *Optional[R]) Field[V] {
	return Field[V]{target: aggregator.Target{Spec: a.erase(), At: types.Ptr(field), Optional: types.Of[Optional[R]]()}}
}

// Combine returns the Aggregator that runs several in one pass, and fills the fields of a
// struct R with their results. It calls fields once, with an R for them to point into.
// Any other field of a result is zero.
func Combine[V, R any](fields func(result *R) []Field[V]) Aggregator[V, R] {
	sample := new(R)
	var targets []aggregator.Target
	if fields != nil {
		for _, f := range fields(sample) {
			targets = append(targets, f.target)
		}
	}
	return Aggregator[V, R](aggregator.New[V, R](aggregator.Combine(types.Of[R](), types.Ptr(sample), targets)))
}
