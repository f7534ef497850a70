package query

import (
	"context"
	"iter"
	"reflect"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/internal/coding"
	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/query/internal/route"
	"github.com/millrace-streams/millrace/query/internal/wire"
)

// Go compiles the generic functions here again for each of a user's types, so they
// only convert. All else belongs in route.Reader.

func newReader[V any](app App, store string, kind queryable.Kind, key, entry reflect.Type, declared codec.Codec[V]) route.Reader {
	return route.NewReader(app, store, wire.Types{Kind: kind, Key: key, Entry: entry, Value: reflect.TypeFor[V]()}, coding.Erase[V](declared))
}

func within[K comparable](r route.Reader, keys millrace.Range[K]) route.Reader {
	type bound = millrace.Optional[any]
	return r.Within(bound{Value: keys.From.Value, Present: keys.From.Present}, bound{Value: keys.To.Value, Present: keys.To.Present}, keys.ExcludeTo, keys.Reverse)
}

// valueOf returns a row's value. The assertion fails only for the nil of an
// interface type, and gives the zero V.
func valueOf[V any](r *wire.Row) V {
	v, _ := r.Value.(V)
	return v
}

func keyOf[K comparable](rows *route.Rows) K { return rows.Key.(K) }

func count(ctx context.Context, r route.Reader) (int64, Stamp, error) {
	n, stamp, err := r.Count(ctx)
	return n, Stamp(stamp), err
}

func get[V any](ctx context.Context, r route.Reader, key any, value func(*wire.Row) V) (result Result[V], _ error) {
	found, err := r.Get(ctx, key)
	if err != nil {
		return result, err
	}
	if result.Time, result.Stamp = found.Time, Stamp(*found.Stamp); found.Row != nil {
		result.Value.Value, result.Value.Present = value(found.Row), true
	}
	return result, nil
}

func getAll[V any](ctx context.Context, r route.Reader, keys any, value func(*wire.Row) V) ([]Result[V], error) {
	all, err := r.GetAll(ctx, keys)
	if err != nil {
		return nil, err
	}
	results := make([]Result[V], len(all))
	for i, found := range all {
		result := &results[i]
		if result.Time, result.Stamp = found.Time, Stamp(*found.Stamp); found.Row != nil {
			result.Value.Value, result.Value.Present = value(found.Row), true
		}
	}
	return results, nil
}

func scan[K comparable, V any](ctx context.Context, r route.Reader, key func(*route.Rows) K, value func(*wire.Row) V) iter.Seq2[Row[K, V], error] {
	return func(yield func(Row[K, V], error) bool) {
		rows := r.Scan(ctx)
		for rows.Next() {
			if !yield(Row[K, V]{key(rows), value(rows.Row), rows.Time, rows.Row.Partition, Stamp(*rows.Stamp)}, nil) {
				return
			}
		}
		if rows.Err != nil {
			yield(Row[K, V]{}, rows.Err)
		}
	}
}

func watch[K comparable, V any](ctx context.Context, r route.Reader, key func(*route.Rows) K, value func(*wire.Row) V) (iter.Seq2[Change[K, V], error], error) {
	changes, stop, err := r.Watch(ctx)
	if err != nil {
		return nil, err
	}
	return func(yield func(Change[K, V], error) bool) {
		defer stop()
		rows := new(changes)
		for rows.Next() {
			change := Change[K, V]{Key: key(rows), Time: rows.Time}
			if !rows.Row.Deleted {
				change.Value.Value, change.Value.Present = value(rows.Row), true
			}
			if !yield(change, nil) {
				return
			}
		}
		yield(Change[K, V]{}, rows.Err)
	}, nil
}
