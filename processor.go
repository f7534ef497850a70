package millrace

import (
	"errors"
	"slices"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/op"
	"github.com/millrace-streams/millrace/internal/task"
)

// A Processor is an operator of your own, for what the others cannot say. Its
// inputs have keys K, and the records of a key all come to one partition.
//
// Build one in three steps. Declare its stores, timers and outputs with the
// functions that take it, which return handles. Give it inputs with [OnRecord].
// Then use the streams of its outputs.
//
// Each partition has its own stores and runs one function at a time, but the
// functions and handles are shared by all partitions. So keep state in stores,
// and not in variables. Stores hold copies: changing a value that you have put
// in one, or got from one, changes nothing until you put it again.
//
// If a function returns an error or panics, its record goes to the topology's
// failure policy. What it had already written or emitted stays so.
type Processor[K comparable] struct {
	step    *step
	lineage string
	follows []int // the inputs that the watermark follows

	// parts make what the handles stand for, and inputs subscribe, in one task.
	parts  []func(*op.Keys[K]) any
	inputs []func(*op.Keys[K])

	// tables keep each table that is looked up in the processor's own tasks.
	tables []func()
	checks []func() error

	// unkeyed counts the stores that belong to a partition, and not to its keys.
	unkeyed int
}

// NewProcessor adds a Processor to a topology.
func NewProcessor[K comparable](t *Topology, options ...Option) *Processor[K] {
	s := newStep(graph.Of(t), "Processor", options)
	p := &Processor[K]{step: s}
	hasher, err := hasherOf[K]()
	if err != nil {
		s.buildError("%w", err)
	}
	s.Stateful, s.Symmetric, s.Check = true, true, p.check
	s.IgnoresKeys = func() bool { return len(s.Stores) == p.unkeyed && len(p.tables) == 0 }
	s.Build = func(o *task.Op) {
		run := op.NewProcessor(o, p.follows, s.Unwatermarked() == nil)
		keys := &op.Keys[K]{Processor: run, Hash: hasher(), Normalize: normalizer[K]()}
		run.Node = s.Node
		for _, open := range p.parts {
			run.Parts = append(run.Parts, open(keys))
		}
		for _, subscribe := range p.inputs {
			subscribe(keys)
		}
	}
	s.add()
	return p
}

// Topology returns the topology that s is part of, for [NewProcessor].
func (s Stream[K, V]) Topology() *Topology { return topologyOf(s.flow.graph) }

// Topology returns the topology that t is part of, for [NewProcessor].
func (t Table[K, V]) Topology() *Topology { return topologyOf(t.flow.graph) }

func (p *Processor[K]) check() error {
	if len(p.follows) == 0 {
		return errors.New("it has no input; give it one with OnRecord")
	}
	for _, check := range p.checks {
		if err := check(); err != nil {
			return err
		}
	}
	return nil
}

// OnRecord makes a stream an input of p, and f the function for its records.
// Several inputs share the processor's stores, and their sources are read in
// time order.
func OnRecord[K comparable, V any](p *Processor[K], s Stream[K, V], f func(c Context, key K, v V) error) {
	st := p.declare("OnRecord")
	st.need(f != nil, "the function")
	onKeyed(p, st, s.flow, f, func(v V) V { return v })
}

// onKeyed adds an input with p's keys. culprit returns what a failure shows of a record.
func onKeyed[K comparable, V, Shown any](p *Processor[K], st *step, from flow[K, V], f func(Context, K, V) error, culprit func(V) Shown) {
	if len(p.follows) == 0 {
		p.lineage = from.lineage
	}
	p.follows = append(p.follows, len(p.step.Inputs))
	in := addInput(p, st, from, false)
	p.inputs = append(p.inputs, func(keys *op.Keys[K]) {
		run := keys.Processor
		call := func(k K, v V, m *task.Meta) {
			keys.Key = k
			run.Begin(op.OneKey, m)
			if err := run.End(task.Try3(f, contextOf(run), k, v)); err != nil {
				task.Fail(run.Op, err, k, culprit(v), m)
			}
		}
		in.Offer(run.Task, op.LookAheadKeyed(keys, call))
		in.Subscribe(run.Task, call)
	})
}

// OnBroadcast is like [OnRecord], but every partition gets every record, as for
// rules that apply to all keys; keep them with [UseBroadcastStore]. The stream
// needs no watermark, and does not hold the processor's back.
func OnBroadcast[K, K2 comparable, V any](p *Processor[K], s Stream[K2, V], f func(c Context, key K2, v V) error) {
	st := p.declare("OnBroadcast")
	st.need(f != nil, "the function")
	s.flow.scattered, s.flow.rekeyed = true, true
	in := addInput(p, st, s.flow, true)
	in.Broadcast = true
	p.inputs = append(p.inputs, func(keys *op.Keys[K]) {
		run := keys.Processor
		in.Subscribe(run.Task, func(k K2, v V, m *task.Meta) {
			run.Begin(op.Broadcast, m)
			if err := run.End(task.Try3(f, contextOf(run), k, v)); err != nil {
				task.Fail(run.Op, err, k, v, m)
			}
		})
	})
}

// addInput connects one more input, and places the processor again, because
// which inputs are shuffled depends on them all.
func addInput[K, K2 comparable, V any](p *Processor[K], st *step, from flow[K2, V], sideInput bool) *task.Edge[K2, V] {
	s := p.step
	switch {
	case from.graph != s.graph:
		st.buildError("the input was not made in the processor's topology; pass only streams and tables that come from the same NewTopology")
		return new(task.Edge[K2, V])
	case !s.graph.Withdraw(s.Node):
		st.buildError("an output of the processor is already in use; add all its inputs first, and TransformTable last")
		return new(task.Edge[K2, V])
	}
	// Timers and stores may yet be added whose clocks follow the watermark.
	s.clocked = !sideInput
	in := connect(s, from)
	s.Inputs[len(s.Inputs)-1].SideInput, s.Inputs[len(s.Inputs)-1].Lookup = sideInput, sideInput && op.IsChange[V]()
	s.Ordered = len(s.Inputs) > 1
	for _, keepBeside := range p.tables {
		keepBeside()
	}
	s.add()
	return in
}

// declare returns a step for the build errors and store names of a call that adds to p.
func (p *Processor[K]) declare(kind string) *step { return newStep[Option](p.step.graph, kind, nil) }

// A handle stands for a part of a processor, which is a T in each task.
type handle[T any] struct {
	node  *graph.Node
	index int
}

// addPart gives p the part that open makes, and the stores that st has claimed for it.
func addPart[K comparable, T any](p *Processor[K], st *step, open func(*op.Keys[K]) *T) handle[T] {
	p.step.Stores = slices.Concat(p.step.Stores, st.Stores)
	p.parts = append(p.parts, func(keys *op.Keys[K]) any { return open(keys) })
	return handle[T]{p.step.Node, len(p.parts) - 1}
}

var (
	errForeignHandle = errors.New("a store, timer or output was used by another processor than its own; to share a store, give one processor several inputs")
	errStaleContext  = errors.New("a millrace.Context was used outside the call that it was passed to")
)

// in returns the part in the task that c comes from.
func (h handle[T]) in(c Context) *T {
	if c.live().Node != h.node {
		panic(errForeignHandle)
	}
	return c.run.Parts[h.index].(*T)
}
