package query

import (
	"context"
	"iter"
	"reflect"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/shape"
	"github.com/millrace-streams/millrace/internal/tap"
)

// An EntryKey names an entry in the map or list of a key.
type EntryKey[K, E comparable] struct {
	Key   K
	Entry E
}

// An EntryReader reads the map or list that a processor keeps for each key.
type EntryReader[K, E comparable, V any] struct {
	h       handle
	entries shape.Keys
}

// MapState returns the reader of a processor's maps from E to V, one for each key K.
func MapState[K, E comparable, V any](app App, state millrace.State[V]) EntryReader[K, E, V] {
	h := newHandle[K](app, state.Name, tap.Map, state.Codec)
	h.q.types.entry = reflect.TypeFor[E]()
	entries, _ := shape.KeysOf(h.q.types.entry) // no store would match one that fails
	return EntryReader[K, E, V]{h, entries}
}

// ListState returns the reader of a processor's lists, one for each key K. Elements
// have numbers that rise along a list, with gaps. For split and union state, K
// is struct{}.
func ListState[K comparable, V any](app App, state millrace.State[V]) EntryReader[K, int64, V] {
	entries, _ := shape.KeysOf(reflect.TypeFor[int64]())
	return EntryReader[K, int64, V]{newHandle[K](app, state.Name, tap.List, state.Codec), entries}
}

func (r EntryReader[K, E, V]) keyOf(key any, row *row) EntryKey[K, E] {
	entry, _, _ := r.entries.Decode(row.Entry) // the store has checked the type
	e, _ := entry.(E)
	return EntryKey[K, E]{key.(K), e}
}

// With returns a reader that has these Options instead of r's.
func (r EntryReader[K, E, V]) With(o Options) EntryReader[K, E, V] {
	return EntryReader[K, E, V]{r.h.with(o), r.entries}
}

// Find visits the entries of a key in order.
func (r EntryReader[K, E, V]) Find(ctx context.Context, key K) iter.Seq2[Row[EntryKey[K, E], V], error] {
	return r.Scan(ctx, millrace.Between(key, key))
}

// Scan is Find for each key of a Range, as in [KeyValueReader.Scan]. A reverse
// Range also reverses the entries of each key.
func (r EntryReader[K, E, V]) Scan(ctx context.Context, keys millrace.Range[K]) iter.Seq2[Row[EntryKey[K, E], V], error] {
	return scan(ctx, within(r.h, keys), r.keyOf, valueOf[V])
}

// Count returns how many entries Scan would visit.
func (r EntryReader[K, E, V]) Count(ctx context.Context, keys millrace.Range[K]) (int64, Stamp, error) {
	return within(r.h, keys).count(ctx)
}

// Watch is [KeyValueReader.Watch] for each entry. Expiring is no change.
func (r EntryReader[K, E, V]) Watch(ctx context.Context, keys millrace.Range[K]) (iter.Seq2[Change[EntryKey[K, E], V], error], error) {
	return watch(ctx, within(r.h, keys), r.keyOf, valueOf[V])
}

// Owner returns the partition of a key, and the instances that have it.
func (r EntryReader[K, E, V]) Owner(ctx context.Context, key K) (Owner, error) {
	return r.h.owner(ctx, key)
}
