package query

import (
	"context"
	"iter"
	"reflect"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/query/internal/route"
	"github.com/millrace-streams/millrace/query/internal/wire"
)

// A VersionedReader reads a store of each key's values over time. Where a method
// has the name of one of [KeyValueReader], it does the same with newest versions.
type VersionedReader[K comparable, V any] struct{ untyped route.Reader }

// Versioned returns the reader of a table's or a processor's versioned store.
func Versioned[K comparable, V any](app App, store millrace.VersionedStore[K, V]) VersionedReader[K, V] {
	return VersionedReader[K, V]{newReader(app, store.Name, queryable.Versioned, reflect.TypeFor[K](), nil, store.Codec)}
}

func versionOf[V any](r *wire.Row) millrace.Version[V] {
	return millrace.Version[V]{Value: valueOf[V](r), ValidFrom: wire.TimeOf(r.Start), ValidTo: wire.ValidTo(r.End)}
}

// With returns a reader that has these Options instead of r's.
func (r VersionedReader[K, V]) With(o Options) VersionedReader[K, V] {
	return VersionedReader[K, V]{r.untyped.With(wire.Options(o))}
}

// Get returns a key's newest version, unless that is a delete.
func (r VersionedReader[K, V]) Get(ctx context.Context, key K) (Result[millrace.Version[V]], error) {
	return get(ctx, r.untyped.Latest(), key, versionOf[V])
}

// GetAll returns a Result for each key, in their order.
func (r VersionedReader[K, V]) GetAll(ctx context.Context, keys []K) ([]Result[millrace.Version[V]], error) {
	return getAll(ctx, r.untyped.Latest(), keys, versionOf[V])
}

// GetAsOf returns the version that was valid at a time. Before the store's history
// it can find only a key's newest, and otherwise fails with [ErrOutsideHistory].
func (r VersionedReader[K, V]) GetAsOf(ctx context.Context, key K, at time.Time) (Result[millrace.Version[V]], error) {
	return get(ctx, r.untyped.AsOf(at), key, versionOf[V])
}

// GetAllAsOf is GetAsOf for each key, and fails if that would for any.
func (r VersionedReader[K, V]) GetAllAsOf(ctx context.Context, keys []K, at time.Time) ([]Result[millrace.Version[V]], error) {
	return getAll(ctx, r.untyped.AsOf(at), keys, versionOf[V])
}

// Scan visits the newest version of each key of a Range.
func (r VersionedReader[K, V]) Scan(ctx context.Context, keys millrace.Range[K]) iter.Seq2[Row[K, millrace.Version[V]], error] {
	return scan(ctx, within(r.untyped, keys).Latest(), keyOf[K], versionOf[V])
}

// ScanAsOf visits the versions that were valid at a time. It fails with
// [ErrOutsideHistory] if that is before the history of any partition.
func (r VersionedReader[K, V]) ScanAsOf(ctx context.Context, keys millrace.Range[K], at time.Time) iter.Seq2[Row[K, millrace.Version[V]], error] {
	return scan(ctx, within(r.untyped, keys).AsOf(at), keyOf[K], versionOf[V])
}

// Versions visits the versions of a key that are valid at any time from one
// instant to another, oldest first. A zero time is no limit. Those that ended
// before [Stamp.HistoryFrom] are gone.
func (r VersionedReader[K, V]) Versions(ctx context.Context, key K, from, to time.Time) iter.Seq2[Row[K, millrace.Version[V]], error] {
	return r.ScanVersions(ctx, millrace.Between(key, key), from, to)
}

// ScanVersions is Versions for each key of a Range. A reverse Range also reverses
// the versions of each key.
func (r VersionedReader[K, V]) ScanVersions(ctx context.Context, keys millrace.Range[K], from, to time.Time) iter.Seq2[Row[K, millrace.Version[V]], error] {
	return scan(ctx, within(r.untyped, keys).During(from, to), keyOf[K], versionOf[V])
}

// Count returns how many rows Scan would visit.
func (r VersionedReader[K, V]) Count(ctx context.Context, keys millrace.Range[K]) (int64, Stamp, error) {
	return count(ctx, within(r.untyped, keys).Latest())
}

// Watch returns every write that the store accepts. One that is out of order has
// a ValidTo.
func (r VersionedReader[K, V]) Watch(ctx context.Context, keys millrace.Range[K]) (iter.Seq2[Change[K, millrace.Version[V]], error], error) {
	return watch(ctx, within(r.untyped, keys), keyOf[K], versionOf[V])
}

// Owner returns the partition of a key, and the instances that have it.
func (r VersionedReader[K, V]) Owner(ctx context.Context, key K) (Owner, error) {
	return r.untyped.Owner(ctx, key)
}
