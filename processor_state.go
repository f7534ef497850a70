package millrace

import (
	"time"

	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/internal/op"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/types"
)

// State declares a [Processor]'s keyed state: a value, list, map or accumulator
// for each key. Its handle takes no key, and uses that of the record or timer in
// hand. Like a store, it holds copies of its values V.
type State[V any] struct {
	Name string

	// Codec, Initial and Clone are as in a [Store].
	Codec   codec.Codec[V]
	Initial func() V
	Clone   func(V) V

	// TTL, unless it is zero, is how long a value, a list element or a map entry
	// lives after it was written. It is then hidden, and deleted soon after, even
	// if its key is never seen again.
	TTL time.Duration

	// Clock measures the TTL. In [EventTime], a record finds the entries that are
	// alive at its own timestamp, or at the watermark if that is later.
	Clock Clock

	// RefreshOnRead starts an entry's TTL again each time that it is read.
	RefreshOnRead bool
}

func declareState[K comparable, V any](s State[V]) declaration[K, V] {
	return Store[K, V]{Name: s.Name, Codec: s.Codec, Initial: s.Initial, Clone: s.Clone}.declare()
}

func (s State[V]) ttl(st *step) op.TTL {
	if s.TTL == 0 && (s.RefreshOnRead || s.Clock != EventTime) {
		st.buildError("state %q has a Clock or RefreshOnRead but no TTL; set one, or leave them out", s.Name)
	}
	return op.TTL{Span: st.millis("the state's TTL", s.TTL, 0), Domain: s.Clock.domain(st), Refresh: s.RefreshOnRead}
}

func claimState[K comparable, V any](st *step, s State[V]) op.Keyed[K, V] {
	return op.Keyed[K, V]{Spec: copying(st, declareState[K](s)), TTL: s.ttl(st)}
}

// A ValueState is one value for each key.
type ValueState[V any] struct{ handle handle[valuePart[V]] }

// valuePart, listPart and mapPart hide the type of the processor's keys.
type valuePart[V any] interface {
	Get() state.Maybe[V]
	Set(V)
	Clear()
}

// UseValueState gives p a value for each key.
func UseValueState[K comparable, V any](p *Processor[K], s State[V]) ValueState[V] {
	st := p.declare("UseValueState")
	spec := claimState[K](st, s)
	return ValueState[V]{addPart(p, st, func(keys *op.Keys[K]) *valuePart[V] { return new(valuePart[V](op.NewValue(keys, spec))) })}
}

// Get returns a copy of the value.
func (s ValueState[V]) Get(c Context) Optional[V] { return Optional[V]((*s.handle.in(c)).Get()) }

// Set makes a copy of v the value.
func (s ValueState[V]) Set(c Context, v V) { (*s.handle.in(c)).Set(v) }

// Clear removes the value.
func (s ValueState[V]) Clear(c Context) { (*s.handle.in(c)).Clear() }

// A FoldState is an accumulator A of values V for each key. Adding to it does not
// copy the accumulator, so it suits one that is large and seldom read.
type FoldState[V, A any] struct{ handle handle[foldPart[V, A]] }

type foldPart[V, A any] struct {
	valuePart[A]
	add func(V)
}

// UseReducingState gives p an accumulator for each key, as [Reduce] keeps.
func UseReducingState[K comparable, V any](p *Processor[K], s State[V], add func(key K, total, v V) V) FoldState[V, V] {
	st := p.declare("UseReducingState")
	st.need(add != nil, "add")
	spec := claimState[K](st, s)
	return useFold(p, st, spec, op.Fold[K, V, V]{
		First: func(_ K, v V) V { return spec.Copy(v) }, Add: isolated(add, spec.Clone),
		Clone: spec.Clone, Skips: &st.graph.SkipsFailures, Keep: spec.Clone,
	})
}

// UseAggregatingState gives p an accumulator for each key, as [Aggregate] keeps.
func UseAggregatingState[K comparable, V, A any](p *Processor[K], s State[A], add func(key K, acc A, v V) A) FoldState[V, A] {
	st := p.declare("UseAggregatingState")
	spec, fold := aggregating(st, declareState[K](s), add)
	// The processor may change a value once it has added it.
	fold.Keep = types.PartialCloner[V]()
	return useFold(p, st, op.Keyed[K, A]{Spec: spec, TTL: s.ttl(st)}, fold)
}

func useFold[K comparable, V, A any](p *Processor[K], st *step, spec op.Keyed[K, A], fold op.Fold[K, V, A]) FoldState[V, A] {
	return FoldState[V, A]{addPart(p, st, func(keys *op.Keys[K]) *foldPart[V, A] {
		value, fold := op.NewValue(keys, spec), fold.In(keys.Op)
		return &foldPart[V, A]{value, func(v V) { op.Accumulate(value, &fold, v) }}
	})}
}

// Add folds v into the accumulator, which keeps only copies of its parts.
func (s FoldState[V, A]) Add(c Context, v V) { s.handle.in(c).add(v) }

// Get returns a copy of the accumulator.
func (s FoldState[V, A]) Get(c Context) Optional[A] { return Optional[A](s.handle.in(c).Get()) }

// Clear removes the accumulator.
func (s FoldState[V, A]) Clear(c Context) { s.handle.in(c).Clear() }
