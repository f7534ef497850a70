package millrace

import (
	"iter"

	"github.com/millrace-streams/millrace/internal/op"
	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/state"
)

// A ListState is a list for each key, or for each partition. Each element is
// stored by itself, so an append reads nothing.
type ListState[V any] struct{ handle handle[listPart[V]] }

type listPart[V any] interface {
	Append(V)
	Last() int64
	Next(after, last int64) (state.Maybe[V], int64)
	Clear()
}

// UseListState gives p a list for each key.
func UseListState[K comparable, V any](p *Processor[K], s State[V]) ListState[V] {
	st := p.declare("UseListState")
	spec := claimState[K](st, s)
	spec.Named.Kind = queryable.List
	return ListState[V]{addPart(p, st, func(keys *op.Keys[K]) *listPart[V] { return new(listPart[V](op.NewList(keys, spec))) })}
}

// UseSplitState gives p a list for each partition, which any of its functions
// can use. When a savepoint changes the partition count, the elements are dealt
// out evenly.
func UseSplitState[K comparable, V any](p *Processor[K], s State[V]) ListState[V] {
	return usePartitionList(p, p.declare("UseSplitState"), s, state.KindSplit)
}

// UseUnionState is like [UseSplitState], but a change of the partition count
// gives every partition all the elements.
func UseUnionState[K comparable, V any](p *Processor[K], s State[V]) ListState[V] {
	return usePartitionList(p, p.declare("UseUnionState"), s, state.KindUnion)
}

func usePartitionList[K comparable, V any](p *Processor[K], st *step, s State[V], kind string) ListState[V] {
	spec := claimState[struct{}](st, s)
	spec.Named.Kind, spec.Named.Placement = queryable.List, queryable.Scattered
	p.unkeyed += len(st.Stores)
	if s.TTL != 0 {
		st.buildError("state %q has a TTL, which only keyed state can; leave it out, and clear the list in a punctuation", s.Name)
	}
	return ListState[V]{addPart(p, st, func(keys *op.Keys[K]) *listPart[V] {
		return new(listPart[V](op.NewTaskList(keys.Processor, spec.Spec, kind)))
	})}
}

// Append adds a copy of v to the end of the list.
func (s ListState[V]) Append(c Context, v V) { (*s.handle.in(c)).Append(v) }

// All visits copies of the elements, oldest first, but not those that the loop appends.
func (s ListState[V]) All(c Context) iter.Seq[V] {
	// Passing yield on would move the caller's variables to the heap.
	return func(yield func(V) bool) {
		list := *s.handle.in(c)
		last := list.Last()
		for v, at := list.Next(state.MinTime, last); v.Present && yield(v.Value); {
			v, at = list.Next(at, last)
		}
	}
}

// Clear removes every element.
func (s ListState[V]) Clear(c Context) { (*s.handle.in(c)).Clear() }
