package millrace

import (
	"iter"
	"reflect"

	"github.com/millrace-streams/millrace/internal/op"
	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/state"
)

// A MapState is a sorted map for each key. Each entry is stored by itself, so a
// large map costs no more to change than a small one.
type MapState[E comparable, V any] struct{ handle handle[mapPart[E, V]] }

type mapPart[E comparable, V any] struct {
	entries[E, V]
	normalize func(E) E
}

type entries[E comparable, V any] interface {
	Get(E) state.Maybe[V]
	Put(E, V)
	Delete(E)
	Scan(state.Range[E], func(E, V) bool)
	Clear()
}

// UseMapState gives p a map from E to V for each key.
func UseMapState[E, K comparable, V any](p *Processor[K], s State[V]) MapState[E, V] {
	st := p.declare("UseMapState")
	spec, order := claimState[K](st, s), orderOf[E](st)
	spec.Named.Kind, spec.Named.Entry = queryable.Map, reflect.TypeFor[E]()
	st.graph.Catalog().SetEntry(spec.Name, spec.Named.Entry)
	return MapState[E, V]{addPart(p, st, func(keys *op.Keys[K]) *mapPart[E, V] {
		return &mapPart[E, V]{op.NewKeyedMap(keys, spec, order), order.Normalize}
	})}
}

// Get returns a copy of an entry's value.
func (s MapState[E, V]) Get(c Context, entry E) Optional[V] {
	return Optional[V](s.handle.in(c).Get(entry))
}

// Put makes a copy of v the entry's value.
func (s MapState[E, V]) Put(c Context, entry E, v V) { s.handle.in(c).Put(entry, v) }

// Delete removes an entry, if it is there.
func (s MapState[E, V]) Delete(c Context, entry E) { s.handle.in(c).Delete(entry) }

// All is [MapState.Scan] for every entry.
func (s MapState[E, V]) All(c Context) iter.Seq2[E, V] { return s.Scan(c, Range[E]{}) }

// Scan visits the entries of a Range, as [StoreHandle.Scan] does.
func (s MapState[E, V]) Scan(c Context, r Range[E]) iter.Seq2[E, V] {
	return func(yield func(E, V) bool) {
		part := s.handle.in(c)
		part.Scan(r.bounds(part.normalize), yield)
	}
}

// Clear removes every entry.
func (s MapState[E, V]) Clear(c Context) { s.handle.in(c).Clear() }
