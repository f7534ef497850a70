package millrace

import (
	"time"

	"github.com/millrace-streams/millrace/internal/op"
	"github.com/millrace-streams/millrace/internal/task"
)

// Windows cut event time into the spans that a stream is aggregated over.
type Windows interface{ size(s *step) int64 }

// Tumbling windows have one size, and neither gaps nor overlap. They start at
// multiples of Size from the Unix epoch.
type Tumbling struct{ Size time.Duration }

func (w Tumbling) size(s *step) int64 { return s.millis("the windows' Size", w.Size, time.Millisecond) }

type windowSettings struct{}

// Windowed is the key of a window's result: the records' key and the window,
// from Start up to but not including End. The times are in UTC.
type Windowed[K comparable] struct {
	Key   K         `json:"key"`
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
}

func windowed[K comparable](k K, start, end int64) Windowed[K] {
	return Windowed[K]{k, time.UnixMilli(start).UTC(), time.UnixMilli(end).UTC()}
}

// hasher keeps a key's windows in the task that owns the key.
func (Windowed[K]) hasher() (func() func(Windowed[K]) uint32, error) {
	inner, err := hasherOf[K]()
	return func() func(Windowed[K]) uint32 {
		hash := inner()
		return func(w Windowed[K]) uint32 { return hash(w.Key) }
	}, err
}

// CountWindows is [AggregateWindows] for the number of records.
func CountWindows[K comparable, V any](s Stream[K, V], windows Windows, store WindowStore[K, int64], options ...WindowOption) (results Table[Windowed[K], int64], late Stream[K, V]) {
	st := newStep(s.flow.graph, "CountWindows", options)
	spec, fold := counting[K, V](st, store.declaration())
	return aggregateWindows(st, s, windows, spec, fold)
}

// ReduceWindows is [AggregateWindows] with a window's first value as its accumulator.
func ReduceWindows[K comparable, V any](s Stream[K, V], windows Windows, store WindowStore[K, V], add func(key K, total, v V) V, options ...WindowOption) (results Table[Windowed[K], V], late Stream[K, V]) {
	st := newStep(s.flow.graph, "ReduceWindows", options)
	spec, fold := reducing(st, store.declaration(), s.codec, add)
	return aggregateWindows(st, s, windows, spec, fold)
}

// AggregateWindows is [Aggregate] for each key in each window. A window's result
// is emitted once, when the watermark reaches its end, and is stamped with its
// last millisecond.
//
// A record is late if the watermark of its own source partition had reached the
// end of its window when it was read. Late records are counted, and go to the
// second result instead of the window.
func AggregateWindows[K comparable, V, A any](s Stream[K, V], windows Windows, store WindowStore[K, A], add func(key K, acc A, v V) A, options ...WindowOption) (results Table[Windowed[K], A], late Stream[K, V]) {
	st := newStep(s.flow.graph, "AggregateWindows", options)
	spec, fold := aggregating(st, store.declaration(), add)
	return aggregateWindows(st, s, windows, spec, fold)
}

func aggregateWindows[K comparable, V, A any](st *step, s Stream[K, V], windows Windows, spec op.Spec[K, A], fold op.Fold[K, V, A]) (Table[Windowed[K], A], Stream[K, V]) {
	st.Waits = true
	size := windows.size(st)
	late := output[K, V](st, s.flow)
	late.scattered = false
	results := pipe(st, s.flow, func(o *task.Op, out *task.Outlet[Windowed[K], op.Change[A]]) task.Emit[K, V] {
		return op.Tumbling[K, Windowed[K], V, A]{
			Size: size, Schema: spec.Schema, Fold: fold, Key: windowed[K], Out: out, Late: late.port.In(o.Task),
		}.Build(o)
	})
	results.lineage = spec.Name
	return Table[Windowed[K], A]{flow: results, codec: spec.Codec, wantOld: func() {}}, Stream[K, V]{late, s.codec}
}
