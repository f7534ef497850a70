package millrace

import (
	"slices"
	"time"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/op/aggregator"
	"github.com/millrace-streams/millrace/internal/op/join"
	"github.com/millrace-streams/millrace/internal/op/table"
	"github.com/millrace-streams/millrace/internal/op/window"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
	"github.com/millrace-streams/millrace/internal/udf"
)

// Windowed is the key of a window's result: the records' key and the window. The
// times are in UTC. End is included in [Sliding] windows, [Sessions], [DynamicSessions]
// and [Batches], and excluded from all others.
type Windowed[K comparable] struct {
	Key   K         `json:"key"`
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
}

// CountWindows is [AggregateWindows] for the number of records.
func CountWindows[K comparable, V any](s Stream[K, V], windows Windows, store WindowStore[K, int64], options ...WindowOption) (results Table[Windowed[K], int64], late Stream[K, V]) {
	results.rel, late.flow = aggregateWindows("CountWindows", s.flow, types.Of[Windowed[K]](), windows, store.declaration(), folding{counted: true}, options)
	return results, late
}

// ReduceWindows is [AggregateWindows] with a window's first value as its accumulator.
// If the store has no Merge, add joins sessions.
func ReduceWindows[K comparable, V any](s Stream[K, V], windows Windows, store WindowStore[K, V], add func(key K, total, v V) V, options ...WindowOption) (results Table[Windowed[K], V], late Stream[K, V]) {
	results.rel, late.flow = aggregateWindows("ReduceWindows", s.flow, types.Of[Windowed[K]](), windows, store.declaration(), folding{add: udf.Of3(add), seeded: true}, options)
	return results, late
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
	results.rel, late.flow = aggregateWindows("AggregateWindows", s.flow, types.Of[Windowed[K]](), windows, store.declaration(), folding{add: udf.Of3(add)}, options)
	return results, late
}

func aggregateWindows(kind string, in flow, windowed *types.Type, windows Windows, store declaration, f folding, options []WindowOption) (results relation, late flow) {
	s := newStep(in.graph, kind, options)
	spec, fold := s.fold(in, store, f)
	return s.aggregateWindows(in, windowed, windows, spec, fold, nil)
}

// aggregateWindows adds s as an aggregation whose results have keys of type windowed. summary is
// nil unless it has ready aggregators.
func (s *step) aggregateWindows(in flow, windowed *types.Type, windows Windows, spec table.Spec, fold table.Fold, summary *aggregator.Plan) (results relation, late flow) {
	w := s.windowing(windows)
	w.Retention = s.retention
	s.checkGap(&w, in)
	if w.Merges() && fold.Merge == nil && summary == nil {
		if fold.Seeded {
			fold.Merge = fold.Add
		} else {
			s.buildError("a record can join two sessions, but store %q has no Merge; set it to a function that combines two accumulators", spec.Name)
		}
	}
	s.Waits, s.clocked = w.ByEventTime(), w.Kind == window.Batches
	s.Holds, s.Revises = w.Uneven(), !w.Final()
	s.Cached = w.EveryUpdate && !spec.NoCache
	changes := changesOf(anyKey(windowed), spec.Named.Value)
	panes := &task.Port{Shape: changes.Of(paneType)}
	source := &windowSource{w, panes}
	s.Windows = source

	late = s.output(in, in.shape()).with(in.codec)
	refused := late.port
	results.flow = s.pipe(in, changes, func(o *task.Op, out *task.Outlet) task.Consumer {
		var partials *task.Wire
		if combiner := s.Inputs[0].Combiner; combiner != nil {
			partials = combiner.Partials
		}
		return window.Aggregation{
			Windowing: source.Windowing, Spec: spec, Fold: fold, Summary: summary,
			Out: out, Panes: o.Outlet(panes), Refused: o.Outlet(refused), Partials: partials,
		}.Build(o)
	})
	if len(s.Inputs) > 0 {
		merges := fold.Merge != nil || summary != nil && !summary.KeepsMembers()
		if s.Inputs[0].SideInput = w.WallClock; w.Combinable() && merges {
			s.Inputs[0].Combiner = s.combiner(in.port, window.Combiner{Windowing: w, Fold: fold, Summary: summary}, spec.Codec, refused)
		}
	}
	results.lineage, results.codec, results.wantOld = spec.Name, spec.Named.Codec, func() { spec.WantsOld = true }
	return results, late
}

// checkGap makes sure that the Gap of dynamic sessions takes the values of in, or those that
// a cogroup has gathered there.
func (s *step) checkGap(w *window.Windowing, in flow) {
	if w.Gap == nil {
		return
	}
	values := []*types.Type{in.shape().Value}
	if gap := w.Gap; values[0] == join.Addend {
		values, w.Gap = nil, func(addend types.Ptr) time.Duration {
			_, v := join.Open(addend)
			return gap(v)
		}
		for _, e := range in.node.Inputs {
			values = append(values, e.Wire.From.Value)
		}
	}
	if i := slices.IndexFunc(values, func(t *types.Type) bool { return t.Go != w.GapOf }); i >= 0 {
		s.buildError("the sessions' Gap takes a %v, but an input has values of type %v; make them the same, with Map if need be", w.GapOf, values[i])
	}
}

// combiner returns what can merge the records from source before a shuffle to s.
func (s *step) combiner(source *task.Port, spec window.Combiner, accs types.Codec, late *task.Port) *graph.Combiner {
	fold := spec.Fold
	rest := &task.Port{Shape: fold.In}
	partials := &task.Wire{From: &task.Port{Shape: fold.In.Of(window.PartialOf(fold.Acc))}}
	partials.From.Codec = func(task.Codecs) (types.Codec, error) {
		return window.PartialCodec{Type: partials.From.Value, Acc: accs}, nil
	}
	return &graph.Combiner{Rest: rest, Partials: partials, Build: func(from *task.Op, combine bool) {
		o := from.Helper(s.Label())
		// After idleness a partial can be late, and it could not give its records back.
		// Nor could it if merging it failed.
		if !combine || late.Connected || fold.Undoes() {
			o.Subscribe(source, o.Outlet(rest).Send)
			return
		}
		own := spec
		own.Rest, own.Partials = o.Outlet(rest), o.Outlet(partials.From)
		o.Subscribe(source, own.Build(from, o))
	}}
}
