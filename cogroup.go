package millrace

import (
	"slices"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/op"
	"github.com/millrace-streams/millrace/internal/task"
)

// A CogroupInput is a [Folding] of any value type.
type CogroupInput[K comparable, A any] interface {
	topology() *graph.Graph

	// connect makes it an input of s. build adds it to a task.
	connect(s *step) (build func(*task.Op, *task.Outlet[K, addend[K, A]]))
}

// A Folding is a stream and the way that its values add to an accumulator.
type Folding[K comparable, V, A any] struct {
	stream Stream[K, V]
	add    func(K, A, V) A
}

// Fold makes a stream one of the [Folds] of a cogroup. add may change the
// accumulator in place, and keep parts of v.
func Fold[K comparable, V, A any](s Stream[K, V], add func(key K, acc A, v V) A) *Folding[K, V, A] {
	if add != nil {
		add = isolated(add, nil)
	}
	return &Folding[K, V, A]{s, add}
}

// Cogroup is [Aggregate] for several streams, each with a value type of its own,
// that fold into one accumulator for each key.
func Cogroup[K comparable, A any](inputs CogroupInputs[K, A], store TableStore[K, A], options ...Option) Table[K, A] {
	st := newStep(inputs.graph, "Cogroup", options)
	spec, fold := cogrouping(st, store.declare())
	return aggregate(st, gather(st, inputs), spec, fold)
}

// CogroupInputs are the inputs of a cogroup, made by [Folds].
type CogroupInputs[K comparable, A any] struct {
	graph *graph.Graph
	all   []CogroupInput[K, A]
}

// Folds lists the inputs of [Cogroup] or [CogroupWindows].
func Folds[K comparable, A any](first CogroupInput[K, A], rest ...CogroupInput[K, A]) CogroupInputs[K, A] {
	return CogroupInputs[K, A]{first.topology(), append([]CogroupInput[K, A]{first}, rest...)}
}

// CogroupWindows is [Cogroup] for each key in each window, by the rules of
// [AggregateWindows]. A window closes once the watermarks of all the inputs
// allow. [Folding.Late] picks one input's records from late.
func CogroupWindows[K comparable, A any](inputs CogroupInputs[K, A], windows Windows, store WindowStore[K, A], options ...WindowOption) (results Table[Windowed[K], A], late CogroupLate[K, A]) {
	st := newStep(inputs.graph, "CogroupWindows", options)
	spec, fold := cogrouping(st, store.declaration())
	st.Waits = true
	results, all := aggregateWindows(st, gather(st, inputs), windows, spec, fold)
	return results, CogroupLate[K, A]{all.flow, inputs.all}
}

// CogroupLate is the late records of all the inputs of [CogroupWindows].
type CogroupLate[K comparable, A any] struct {
	flow   flow[K, addend[K, A]]
	inputs []CogroupInput[K, A]
}

// Late returns those of a cogroup's late records that came through f.
func (f *Folding[K, V, A]) Late(late CogroupLate[K, A], options ...Option) Stream[K, V] {
	s := newStep(late.flow.graph, "Late", options)
	if !slices.Contains(late.inputs, CogroupInput[K, A](f)) {
		s.buildError("the Folding is not an input of that cogroup; call Late on a result of Fold that was passed to it")
	}
	out := pipe(s, late.flow, func(_ *task.Op, out *task.Outlet[K, V]) task.Emit[K, addend[K, A]] {
		return func(k K, a addend[K, A], m *task.Meta) {
			if held, ok := a.(*currentAddend[K, V, A]); ok && held.from == f {
				out.Emit(k, held.value, m)
			}
		}
	})
	out.lineage = f.stream.flow.lineage
	return Stream[K, V]{out, f.stream.codec}
}

// An addend is a value of any of a cogroup's inputs. It is valid only during the
// call that it is passed to, so it can be neither shuffled nor stored.
type addend[K comparable, A any] interface {
	addTo(K, A) A

	// keep returns an addend that stays valid.
	keep() addend[K, A]
}

func cogrouping[K comparable, A any](s *step, store declaration[K, A]) (op.Spec[K, A], op.Fold[K, addend[K, A], A]) {
	spec, fold := aggregating(s, store, func(k K, acc A, a addend[K, A]) A { return a.addTo(k, acc) })
	fold.Keep = addend[K, A].keep
	return spec, fold
}

// currentAddend is the addend of one input in one task. Reusing it spares each value a box.
type currentAddend[K comparable, V, A any] struct {
	from  *Folding[K, V, A]
	value V
}

func (h *currentAddend[K, V, A]) addTo(k K, acc A) A { return h.from.add(k, acc, h.value) }

func (h *currentAddend[K, V, A]) keep() addend[K, A] { return new(*h) }

// String is what a dead letter gets.
func (h *currentAddend[K, V, A]) String() string { return task.Encode(h.value) }

func (f *Folding[K, V, A]) topology() *graph.Graph { return f.stream.flow.graph }

func (f *Folding[K, V, A]) connect(s *step) func(*task.Op, *task.Outlet[K, addend[K, A]]) {
	s.need(f.add != nil, "the add of a Fold")
	in := connect(s, f.stream.flow)
	return func(o *task.Op, out *task.Outlet[K, addend[K, A]]) {
		held := &currentAddend[K, V, A]{from: f}
		in.Subscribe(o.Task, func(k K, v V, m *task.Meta) {
			held.value = v
			out.Emit(k, held, m)
		})
	}
}

// gather brings the inputs of st to the tasks that own their keys, each with its
// own type, and merges them there.
func gather[K comparable, A any](st *step, inputs CogroupInputs[K, A]) Stream[K, addend[K, A]] {
	s := st.helper("Gather")
	// Any shuffle that st would ask for has to come before the merge.
	s.Stateful, s.clocked = true, st.clocked || st.Waits
	s.Symmetric = true
	out := output[K, addend[K, A]](s, flow[K, A]{})
	var builds []func(*task.Op, *task.Outlet[K, addend[K, A]])
	for _, in := range inputs.all {
		builds = append(builds, in.connect(s))
	}
	s.Build = func(o *task.Op) {
		for _, build := range builds {
			build(o, out.port.In(o.Task))
		}
	}
	s.add()
	return Stream[K, addend[K, A]]{flow: out}
}
