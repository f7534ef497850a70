package millrace

import (
	"slices"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/op/aggregator"
	"github.com/millrace-streams/millrace/internal/op/join"
	"github.com/millrace-streams/millrace/internal/op/table"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
	"github.com/millrace-streams/millrace/internal/udf"
)

// A CogroupInput is a [Folding] of any value type.
type CogroupInput[K comparable, A any] interface {
	erase(...typed[K, A]) *cogroupInput // The parameter only ties it to the types.
}

// A Folding is a stream and the way that its values add to an accumulator.
type Folding[K comparable, V, A any] struct {
	_     [0]func(K, A, V) // ties it to its types
	input cogroupInput
}

// A cogroupInput is a Folding without its types.
type cogroupInput struct {
	stream flow
	adder  join.Adder
	ready  *aggregator.Spec // takes the place of the adder's Add, unless it is nil
}

func (f *Folding[K, V, A]) erase(...typed[K, A]) *cogroupInput { return &f.input }

// Fold makes a stream one of the [Folds] of a cogroup. add may change the
// accumulator in place, and keep parts of v.
func Fold[K comparable, V, A any](s Stream[K, V], add func(key K, acc A, v V) A) *Folding[K, V, A] {
	return &Folding[K, V, A]{input: newCogroupInput(s.flow, types.Of[A](), udf.Of3(add))}
}

// FoldWith is [Fold] with an [Aggregator], which the cogroup's other inputs must have too.
// Each fills the fields of R that it was made to by [Combine]. Several may fill one field with
// the same aggregator, which then gets the values of them all. The store is as for [Summarize].
func FoldWith[K comparable, V, R any](s Stream[K, V], with Aggregator[V, R]) *Folding[K, V, R] {
	return &Folding[K, V, R]{input: cogroupInput{s.flow, join.Adder{Value: s.flow.shape().Value}, new(with.erase())}}
}

func newCogroupInput(stream flow, acc *types.Type, add udf.Func3) cogroupInput {
	value := stream.shape().Value
	return cogroupInput{stream: stream, adder: join.Adder{Value: value, Add: add, Isolate: isolator(value, acc, nil)}}
}

// Cogroup is [Aggregate] for several streams, each with a value type of its own,
// that fold into one accumulator for each key.
func Cogroup[K comparable, A any](inputs CogroupInputs[K, A], store TableStore[K, A], options ...Option) Table[K, A] {
	return Table[K, A]{rel: inputs.all.aggregate(store.declare(), options)}
}

// CogroupInputs are the inputs of a cogroup, made by [Folds].
type CogroupInputs[K comparable, A any] struct {
	_   typed[K, A]
	all cogroupInputs
}

type cogroupInputs []*cogroupInput

// Folds lists the inputs of [Cogroup] or [CogroupWindows].
func Folds[K comparable, A any](first CogroupInput[K, A], rest ...CogroupInput[K, A]) CogroupInputs[K, A] {
	all := cogroupInputs{first.erase()}
	for _, in := range rest {
		all = append(all, in.erase())
	}
	return CogroupInputs[K, A]{all: all}
}

// CogroupWindows is [Cogroup] for each key in each window, by the rules of
// [AggregateWindows]. A window closes once the watermarks of all the inputs
// allow. [Folding.Late] picks one input's records from late.
func CogroupWindows[K comparable, A any](inputs CogroupInputs[K, A], windows Windows, store WindowStore[K, A], options ...WindowOption) (results Table[Windowed[K], A], late CogroupLate[K, A]) {
	results.rel, late.flow = inputs.all.aggregateWindows(types.Of[Windowed[K]](), windows, store.declaration(), options)
	late.inputs = inputs.all
	return results, late
}

// CogroupLate is the late records of all the inputs of [CogroupWindows].
type CogroupLate[K comparable, A any] struct {
	_      typed[K, A]
	flow   flow
	inputs cogroupInputs
}

// Late returns those of a cogroup's late records that came through f.
func (f *Folding[K, V, A]) Late(late CogroupLate[K, A], options ...Option) Stream[K, V] {
	return Stream[K, V]{flow: f.input.late(late.flow, late.inputs, options)}
}

func (in *cogroupInput) late(all flow, inputs cogroupInputs, options []Option) flow {
	s := newStep(all.graph, "Late", options)
	if !slices.Contains(inputs, in) {
		s.buildError("the Folding is not an input of that cogroup; call Late on a result of Fold that was passed to it")
	}
	out := s.pipe(all, in.stream.shape(), func(_ *task.Op, out *task.Outlet) task.Consumer { return in.adder.Pick(out) })
	out.lineage = in.stream.lineage
	return out.with(in.stream.codec)
}

func (inputs cogroupInputs) aggregate(store declaration, options []Option) relation {
	s := newStep(inputs.graph(), "Cogroup", options)
	spec, fold, summary := inputs.fold(s, store)
	if summary != nil {
		return s.keepSummary(inputs.gather(s, fold.In), spec, summary)
	}
	return s.keep(inputs.gather(s, fold.In), spec, func(o *task.Op, rows table.Table) task.Consumer { return rows.Aggregate(o, fold) })
}

func (inputs cogroupInputs) aggregateWindows(windowed *types.Type, windows Windows, store declaration, options []WindowOption) (results relation, late flow) {
	s := newStep(inputs.graph(), "CogroupWindows", options)
	spec, fold, summary := inputs.fold(s, store)
	s.Waits = true
	return s.aggregateWindows(inputs.gather(s, fold.In), windowed, windows, spec, fold, summary)
}

func (inputs cogroupInputs) graph() *graph.Graph {
	if len(inputs) == 0 {
		return nil
	}
	return inputs[0].stream.graph
}

// fold is [step.fold] or [step.summary] for the result of gather.
func (inputs cogroupInputs) fold(s *step, store declaration) (table.Spec, table.Fold, *aggregator.Plan) {
	addends := flow{port: &task.Port{Shape: task.Shape{Key: anyKey(store.key), Value: join.Addend}}}
	var ready []aggregator.Spec
	for _, in := range inputs {
		if in.ready != nil {
			ready = append(ready, *in.ready)
		}
	}
	if len(ready) == len(inputs) {
		spec, plan := s.summary(store, false, ready...)
		plan.Route = inputs.route
		return spec, plan.Fold(addends.shape()), plan
	}
	if len(ready) > 0 {
		s.buildError("some inputs come from Fold and some from FoldWith, which keep different accumulators; use one of the two for them all")
	}
	spec, fold := s.fold(addends, store, folding{add: join.Add})
	fold.Keep, fold.Isolate = join.Keep, nil // Each input isolates its own values.
	return spec, fold, nil
}

// route is an [aggregator.Plan.Route].
func (inputs cogroupInputs) route(addend types.Ptr) (input int, value types.Ptr) {
	from, value := join.Open(addend)
	for &inputs[input].adder != from {
		input++
	}
	return input, value
}

// gather brings the inputs of a cogroup to the tasks that own their keys, each with its
// own type, and merges them there.
func (inputs cogroupInputs) gather(cogroup *step, addends task.Shape) flow {
	s := cogroup.helper("Gather")
	// Any shuffle that the cogroup would ask for has to come before the merge.
	s.Stateful, s.clocked = true, cogroup.clocked || cogroup.Waits
	s.Symmetric = true
	out, wires := s.output(flow{}, addends), make([]*task.Wire, len(inputs))
	for i, in := range inputs {
		s.need(in.adder.Add != nil || in.ready != nil, "the add of a Fold")
		wires[i] = s.connect(in.stream)
	}
	s.Build = func(o *task.Op) {
		for i, in := range inputs {
			wires[i].Subscribe(o, in.adder.Gather(o.Outlet(out.port)))
		}
	}
	s.add()
	return out
}
