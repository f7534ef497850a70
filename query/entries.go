package query

import (
	"context"
	"iter"
	"reflect"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/query/internal/route"
	"github.com/millrace-streams/millrace/query/internal/wire"
)

// An EntryKey names an entry in the map or list of a key.
type EntryKey[K, E comparable] struct {
	Key   K
	Entry E
}

// An EntryReader reads the map or list that a processor keeps for each key.
type EntryReader[K, E comparable, V any] struct{ untyped route.Reader }

// MapState returns the reader of a processor's maps from E to V, one for each key K.
func MapState[K, E comparable, V any](app App, state millrace.State[V]) EntryReader[K, E, V] {
	return EntryReader[K, E, V]{newReader(app, state.Name, queryable.Map, reflect.TypeFor[K](), reflect.TypeFor[E](), state.Codec)}
}

// ListState returns the reader of a processor's lists, one for each key K. Elements
// have numbers that rise along a list, with gaps. For split and union state, K
// is struct{}.
func ListState[K comparable, V any](app App, state millrace.State[V]) EntryReader[K, int64, V] {
	return EntryReader[K, int64, V]{newReader(app, state.Name, queryable.List, reflect.TypeFor[K](), nil, state.Codec)}
}

func entryKeyOf[K, E comparable](rows *route.Rows) EntryKey[K, E] {
	entry, _ := rows.Entry.(E)
	return EntryKey[K, E]{rows.Key.(K), entry}
}

// With returns a reader that has these Options instead of r's.
func (r EntryReader[K, E, V]) With(o Options) EntryReader[K, E, V] {
	return EntryReader[K, E, V]{r.untyped.With(wire.Options(o))}
}

// Find visits the entries of a key in order.
func (r EntryReader[K, E, V]) Find(ctx context.Context, key K) iter.Seq2[Row[EntryKey[K, E], V], error] {
	return r.Scan(ctx, millrace.Between(key, key))
}

// Scan is Find for each key of a Range, as in [KeyValueReader.Scan]. A reverse
// Range also reverses the entries of each key.
func (r EntryReader[K, E, V]) Scan(ctx context.Context, keys millrace.Range[K]) iter.Seq2[Row[EntryKey[K, E], V], error] {
	return scan(ctx, within(r.untyped, keys), entryKeyOf[K, E], valueOf[V])
}

// Count returns how many entries Scan would visit.
func (r EntryReader[K, E, V]) Count(ctx context.Context, keys millrace.Range[K]) (int64, Stamp, error) {
	return count(ctx, within(r.untyped, keys))
}

// Watch is [KeyValueReader.Watch] for each entry. Expiring is no change.
func (r EntryReader[K, E, V]) Watch(ctx context.Context, keys millrace.Range[K]) (iter.Seq2[Change[EntryKey[K, E], V], error], error) {
	return watch(ctx, within(r.untyped, keys), entryKeyOf[K, E], valueOf[V])
}

// Owner returns the partition of a key, and the instances that have it.
func (r EntryReader[K, E, V]) Owner(ctx context.Context, key K) (Owner, error) {
	return r.untyped.Owner(ctx, key)
}
