package millrace

import (
	"time"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/op"
	"github.com/millrace-streams/millrace/internal/task"
)

// Windowed is the key of a window's result: the records' key and the window. The
// times are in UTC. End is excluded from [Tumbling] and [Hopping] windows and
// [Days], and included in [Sliding] windows, [Sessions] and [Batches].
type Windowed[K comparable] struct {
	Key   K         `json:"key"`
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
}

func windowed[K comparable](k K, start, end int64) Windowed[K] {
	return Windowed[K]{k, task.UTC(start), task.UTC(end)}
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
// If the store has no Merge, add joins sessions.
func ReduceWindows[K comparable, V any](s Stream[K, V], windows Windows, store WindowStore[K, V], add func(key K, total, v V) V, options ...WindowOption) (results Table[Windowed[K], V], late Stream[K, V]) {
	st := newStep(s.flow.graph, "ReduceWindows", options)
	spec, fold := reducing(st, store.declaration(), s.codec, add)
	if fold.Merge == nil && areSessions(windows) {
		fold.Merge = add
	}
	return aggregateWindows(st, s, windows, spec, fold)
}

// AggregateWindows is [Aggregate] for each key in each window. By default a
// window's result is emitted once, when the watermark has passed the window, and
// is stamped with its last millisecond.
//
// A record is judged by the watermark of its own source partition when it was
// read, and is left out of the windows which that had closed. If that is all its
// windows it is late: it is counted, and goes to the second result. For [Sessions]
// that takes a watermark more than a gap past it, and no open session that it
// belongs to. For [Sliding] windows it is late if it is below that watermark, though
// it still counts in those that are open.
func AggregateWindows[K comparable, V, A any](s Stream[K, V], windows Windows, store WindowStore[K, A], add func(key K, acc A, v V) A, options ...WindowOption) (results Table[Windowed[K], A], late Stream[K, V]) {
	st := newStep(s.flow.graph, "AggregateWindows", options)
	spec, fold := aggregating(st, store.declaration(), add)
	return aggregateWindows(st, s, windows, spec, fold)
}

func aggregateWindows[K comparable, V, A any](st *step, s Stream[K, V], windows Windows, spec op.Spec[K, A], fold op.Fold[K, V, A]) (Table[Windowed[K], A], Stream[K, V]) {
	w := st.windowing(windows)
	w.Retention = st.retention
	if w.Kind == op.Sessions && fold.Merge == nil {
		st.buildError("a record can join two sessions, but store %q has no Merge; set it to a function that combines two accumulators", spec.Name)
	}
	st.Waits, st.clocked = w.ByEventTime(), w.Kind == op.Batches
	st.Holds, st.Revises = w.Uneven(), !w.Final()
	st.Cached = w.EveryUpdate && !spec.NoCache
	panes := new(task.Port[Windowed[K], op.Pane[A]])
	st.Windows = &windowSource{w, panes}

	late := output[K, V](st, s.flow)
	late.scattered = false
	var partials *task.Edge[K, op.Partial[A]]
	results := pipe(st, s.flow, func(o *task.Op, out *task.Outlet[Windowed[K], op.Change[A]]) task.Emit[K, V] {
		return op.Windows[K, Windowed[K], V, A]{
			Windowing: w, Spec: spec, Fold: fold, Key: windowed[K], Out: out, Panes: panes.In(o.Task), Refused: late.port.In(o.Task),
			In: edgeOf[K, V](st), Partials: partials,
		}.Build(o)
	})
	if len(st.Inputs) > 0 {
		st.Inputs[0].SideInput = w.WallClock
	}
	if st.shuffles(0) && w.Combinable() && fold.Merge != nil {
		partials = combine(st, w, fold, late.port)
	}
	results.lineage = spec.Name
	return Table[Windowed[K], A]{flow: results, codec: spec.Codec, wantOld: func() { spec.WantsOld = true }}, Stream[K, V]{late, s.codec}
}

// combine puts a combiner before the shuffle of s, and returns the edge of its partials.
func combine[K comparable, V, A any](s *step, w op.Windowing, fold op.Fold[K, V, A], late *task.Port[K, V]) *task.Edge[K, op.Partial[A]] {
	rest := edgeOf[K, V](s)
	source := rest.From
	rest.From = new(task.Port[K, V])
	partials := &task.Edge[K, op.Partial[A]]{From: new(task.Port[K, op.Partial[A]]), Hasher: rest.Hasher}
	s.Inputs[0].Combiner = &graph.Combiner{Partials: partials, Build: func(from *task.Op, combine bool) {
		in, out := source.In(from.Task), rest.From.In(from.Task)
		// After idleness a partial can be late, and it could not give its records back.
		// Nor could it if merging it failed.
		if !combine || late.Connected || fold.Undoes() {
			in.Relay(out)
			return
		}
		op.Combiner[K, V, A]{
			Windowing: w, Label: s.Label(), Fold: fold, Hash: rest.Hasher(), Rest: out, Partials: partials.From.In(from.Task),
		}.Build(from, in)
	}}
	return partials
}
