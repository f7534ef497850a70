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

// A KeyValueReader reads a store of one value for each key. Like every reader it
// is a small value, is safe for concurrent use, and returns copies that are the
// caller's to change.
type KeyValueReader[K comparable, V any] struct{ untyped route.Reader }

// KeyValue returns the reader of a table's store, a global table or a processor's store.
func KeyValue[K comparable, V any](app App, store millrace.Store[K, V]) KeyValueReader[K, V] {
	return KeyValueReader[K, V]{newReader(app, store.Name, queryable.KeyValue, reflect.TypeFor[K](), nil, store.Codec)}
}

// ValueState returns the reader of the value or accumulator that a processor with
// keys K keeps for each.
func ValueState[K comparable, V any](app App, state millrace.State[V]) KeyValueReader[K, V] {
	return KeyValueReader[K, V]{newReader(app, state.Name, queryable.KeyValue, reflect.TypeFor[K](), nil, state.Codec)}
}

// With returns a reader that has these Options instead of r's.
func (r KeyValueReader[K, V]) With(o Options) KeyValueReader[K, V] {
	return KeyValueReader[K, V]{r.untyped.With(wire.Options(o))}
}

// Get returns the value of a key, which may be absent.
func (r KeyValueReader[K, V]) Get(ctx context.Context, key K) (Result[V], error) {
	return get(ctx, r.untyped, key, valueOf[V])
}

// GetAll returns a Result for each key, in their order.
func (r KeyValueReader[K, V]) GetAll(ctx context.Context, keys []K) ([]Result[V], error) {
	return getAll(ctx, r.untyped, keys, valueOf[V])
}

// Scan visits the rows of a Range in key order, fetching them a page at a time.
// It is no snapshot: each row is as it was when its page was read. It either
// visits every row that was there throughout, or ends with an error.
func (r KeyValueReader[K, V]) Scan(ctx context.Context, keys millrace.Range[K]) iter.Seq2[Row[K, V], error] {
	return scan(ctx, within(r.untyped, keys), keyOf[K], valueOf[V])
}

// Count returns how many rows Scan would visit.
func (r KeyValueReader[K, V]) Count(ctx context.Context, keys millrace.Range[K]) (int64, Stamp, error) {
	return count(ctx, within(r.untyped, keys))
}

// Watch returns every change to a Range from now on, in order for each key. The
// changes are not yet committed. Leaving the loop or ending ctx ends the watch.
//
// It never skips a change. It ends with [ErrSlow] if the loop falls 16,384 behind,
// and with [ErrUnavailable] if a partition moves or the job stops.
func (r KeyValueReader[K, V]) Watch(ctx context.Context, keys millrace.Range[K]) (iter.Seq2[Change[K, V], error], error) {
	return watch(ctx, within(r.untyped, keys), keyOf[K], valueOf[V])
}

// Owner returns the partition of a key, and the instances that have it.
func (r KeyValueReader[K, V]) Owner(ctx context.Context, key K) (Owner, error) {
	return r.untyped.Owner(ctx, key)
}
