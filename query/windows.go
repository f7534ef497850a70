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

// A WindowReader reads a store of windows or sessions. An aggregation's store has
// the windows that are open, and those that have closed within its Retention.
type WindowReader[K comparable, V any] struct{ untyped route.Reader }

// Windows returns the reader of an aggregation's or a processor's window store.
func Windows[K comparable, V any](app App, store millrace.WindowStore[K, V]) WindowReader[K, V] {
	return WindowReader[K, V]{newReader(app, store.Name, queryable.Window, reflect.TypeFor[K](), nil, store.Codec)}
}

func windowOf[K comparable](rows *route.Rows) millrace.Windowed[K] {
	return millrace.Windowed[K]{Key: rows.Key.(K), Start: wire.TimeOf(rows.Row.Start), End: wire.TimeOf(rows.Row.End)}
}

// With returns a reader that has these Options instead of r's.
func (r WindowReader[K, V]) With(o Options) WindowReader[K, V] {
	return WindowReader[K, V]{r.untyped.With(wire.Options(o))}
}

// Find visits the windows of a key that have an instant in the time from one to
// another, in order of End and then Start. A zero time is no limit.
func (r WindowReader[K, V]) Find(ctx context.Context, key K, from, to time.Time) iter.Seq2[Row[millrace.Windowed[K], V], error] {
	return r.Scan(ctx, millrace.Between(key, key), from, to)
}

// Scan is Find for each key of a Range, as in [KeyValueReader.Scan]. A reverse
// Range also reverses the windows of each key.
func (r WindowReader[K, V]) Scan(ctx context.Context, keys millrace.Range[K], from, to time.Time) iter.Seq2[Row[millrace.Windowed[K], V], error] {
	return scan(ctx, within(r.untyped, keys).During(from, to), windowOf[K], valueOf[V])
}

// Count returns how many windows Scan would visit.
func (r WindowReader[K, V]) Count(ctx context.Context, keys millrace.Range[K], from, to time.Time) (int64, Stamp, error) {
	return count(ctx, within(r.untyped, keys).During(from, to))
}

// Watch is [KeyValueReader.Watch] for each window that a record changes. A session
// that grows is deleted under its old bounds. Closing and expiring are no changes.
func (r WindowReader[K, V]) Watch(ctx context.Context, keys millrace.Range[K]) (iter.Seq2[Change[millrace.Windowed[K], V], error], error) {
	return watch(ctx, within(r.untyped, keys), windowOf[K], valueOf[V])
}

// Owner returns the partition of a key, and the instances that have it.
func (r WindowReader[K, V]) Owner(ctx context.Context, key K) (Owner, error) {
	return r.untyped.Owner(ctx, key)
}
