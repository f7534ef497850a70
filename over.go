package millrace

import (
	"time"

	"github.com/millrace-streams/millrace/internal/op/aggregator"
	"github.com/millrace-streams/millrace/internal/op/over"
	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
	"github.com/millrace-streams/millrace/internal/udf"
)

// A Frame is the records of a key that a running aggregate covers. They end with the
// record in hand. The zero Frame is all of them so far.
type Frame struct {
	// Rows limits them to the last so many.
	Rows int

	// Span limits them to those that are at most so much earlier than the record.
	Span time.Duration

	// Peers adds the later records that have the same time, as SQL's RANGE does, so
	// that they all get one aggregate. It cannot go with Rows.
	Peers bool
}

// SummarizeOver gives each record what an [Aggregator] makes of its [Frame], and emits
// what result makes of both, with the record's time and headers. It takes each key's
// records in the order of [SortByTime]. Late ones are counted, and go to late.
//
// The store has each key's aggregate as of its last record. With a Span, a key is
// deleted once the watermark has left that record behind by more than the Span.
func SummarizeOver[K comparable, V, A, R any](s Stream[K, V], frame Frame, store Store[K, A], with Aggregator[V, A], result func(key K, v V, aggregate A) R, options ...Option) (results Stream[K, R], late Stream[K, V]) {
	results.flow, late.flow = running{frame, types.Of[R](), udf.Of3(result)}.summarize(s.flow, store.declare(), with.erase(), options)
	return results, late
}

// An Accumulation is the functions of an aggregate of your own, for [AggregateOver].
//
// A [Frame] with Rows or a Span lets records go, which takes constant time with either
// Remove or Merge. With neither, each record's frame is added up again. Choose Merge for
// floats, where subtracting leaves errors behind, and Remove for a large accumulator.
type Accumulation[K comparable, V, A any] struct {
	// Add is as for [Aggregate].
	Add func(key K, acc A, v V) A

	// Remove undoes the Add of the oldest value.
	Remove func(key K, acc A, v V) A

	// Merge combines the accumulators of some records and of those that follow them.
	// It may change or keep either.
	Merge func(key K, earlier, later A) A
}

// AggregateOver is [SummarizeOver] for an accumulator of your own, which starts as the store's Initial.
func AggregateOver[K comparable, V, A, R any](s Stream[K, V], frame Frame, store Store[K, A], with Accumulation[K, V, A], result func(key K, v V, acc A) R, options ...Option) (results Stream[K, R], late Stream[K, V]) {
	declared := store.declare()
	declared.merge = udf.Of3(with.Merge)
	results.flow, late.flow = running{frame, types.Of[R](), udf.Of3(result)}.aggregate(s.flow, declared, folding{add: udf.Of3(with.Add), remove: udf.Of3(with.Remove)}, options)
	return results, late
}

// WithPrevious emits what result makes of each record and the one before it, as SQL's LAG
// does. It takes each key's records in the order of [SortByTime], and keeps the last for
// ever. Late ones are counted, and go to late.
func WithPrevious[K comparable, V, R any](s Stream[K, V], result func(key K, v V, previous Optional[V]) R, options ...Option) (results Stream[K, R], late Stream[K, V]) {
	results.flow, late.flow = s.flow.withPrevious(types.Of[R](), leftJoiner(result), options)
	return results, late
}

func (f flow) withPrevious(resultType *types.Type, result udf.Func3, options []Option) (results, late flow) {
	s := newStep(f.graph, "WithPrevious", options)
	s.need(result != nil, "result")
	name := s.ownStore(f.lineage + "-previous")
	last, in := s.storeFor(name, f), s.sortInput(f, name+"/buffer")
	s.serve(last, queryable.KeyValue)
	results = s.pipe(f, f.shape().Of(resultType), func(o *task.Op, out *task.Outlet) task.Consumer {
		return over.Previous(o, in.spec(), last, result, out, o.Outlet(in.late.port))
	})
	results.lineage = name
	return results, in.late
}

// A running is the frame and the result of a running aggregate, without their types.
type running struct {
	frame      Frame
	resultType *types.Type
	result     udf.Func3
}

func (r running) summarize(in flow, store declaration, with aggregator.Spec, options []Option) (results, late flow) {
	s := newStep(in.graph, "SummarizeOver", options)
	accs, plan := s.summary(store, false, with)
	return r.add(s, in, store, over.Spec{Schema: accs.Schema, Clone: accs.Clone, Plan: plan})
}

func (r running) aggregate(in flow, store declaration, f folding, options []Option) (results, late flow) {
	s := newStep(in.graph, "AggregateOver", options)
	if f.remove != nil && store.merge != nil {
		s.buildError("the Accumulation has both Remove and Merge; keep Merge for floats or a small accumulator, and otherwise Remove")
	}
	accs, fold := s.fold(in, store, f)
	return r.add(s, in, store, over.Spec{Schema: accs.Schema, Clone: accs.Clone, Fold: fold, KeepsAcc: types.MayShare(r.resultType, fold.Acc)})
}

func (r running) add(s *step, from flow, store declaration, spec over.Spec) (results, late flow) {
	s.need(r.result != nil, "result")
	if store.onChange {
		s.buildError("store %q has EmitOnChange, but every record has a result; leave it out", store.name)
	}
	spec.Frame, spec.Result = s.frame(r.frame), r.result
	in := s.sortInput(from, spec.Name+"/buffer")
	if spec.Rows > 0 || spec.Span != over.Unbounded {
		spec.Records, spec.Parts = s.storeFor(spec.Name+"/records", from), spec.Schema
		spec.Parts.Name += "/parts"
		s.graph.Catalog().AddSharer(spec.Parts.Name, spec.Name)
	}
	if spec.Peers {
		spec.Waiting = s.storeFor(spec.Name+"/peers", from)
	}
	results = s.pipe(from, from.shape().Of(r.resultType), func(o *task.Op, out *task.Outlet) task.Consumer {
		own := spec
		own.Input = in.spec()
		return own.Build(o, out, o.Outlet(in.late.port))
	})
	results.lineage = spec.Name
	return results, in.late
}

func (s *step) frame(f Frame) over.Frame {
	checked := over.Frame{Rows: int64(f.Rows), Span: s.millis("the frame's Span", f.Span, 0), Peers: f.Peers}
	switch {
	case f.Rows < 0:
		s.buildError("the frame's Rows is %d; make it at least 1, or 0 for any number", f.Rows)
	case f.Rows > 0 && f.Peers:
		s.buildError("the frame has both Rows and Peers, which could be more than those; keep one")
	}
	if checked.Span == 0 {
		checked.Span = over.Unbounded
	}
	return checked
}
