package query

import (
	"context"
	"iter"
	"slices"

	"github.com/millrace-streams/millrace"
)

// valueOf returns a row's value. The assertion fails only for the nil of an
// interface type or for a delete, and gives the zero V.
func valueOf[V any](r *row) V {
	v, _ := r.Value.(V)
	return v
}

func keyOf[K comparable](key any, _ *row) K { return key.(K) }

func getAll[K comparable, V any](ctx context.Context, h handle, keys []K, value func(*row) V) ([]Result[V], error) {
	results := make([]Result[V], 0, len(keys))
	for batch := range slices.Chunk(keys, maxRows) {
		h.q.Keys = make([][]byte, len(batch))
		for i, key := range batch {
			h.q.Keys[i] = h.encode(key)
		}
		p, err := h.read(ctx)
		if err != nil {
			return nil, err
		}
		found := byKey(p.Rows)
		for _, key := range h.q.Keys {
			result := Result[V]{Stamp: p.Stamp}
			if r := found[string(key)]; r != nil {
				result.Value, result.Time = millrace.Some(value(r)), h.timestamp(r)
			}
			results = append(results, result)
		}
	}
	return results, nil
}

func get[V any](ctx context.Context, h handle, key any, value func(*row) V) (result Result[V], _ error) {
	h.q.Keys = [][]byte{h.encode(key)}
	p, err := h.read(ctx)
	if err != nil {
		return result, err
	}
	if result.Stamp = p.Stamp; len(p.Rows) > 0 {
		result.Value, result.Time = millrace.Some(value(&p.Rows[0])), h.timestamp(&p.Rows[0])
	}
	return result, nil
}

func scan[K comparable, V any](ctx context.Context, h handle, key func(any, *row) K, value func(*row) V) iter.Seq2[Row[K, V], error] {
	return func(yield func(Row[K, V], error) bool) {
		err := h.rows(ctx, func(k any, r *row, stamp *Stamp) bool {
			return yield(Row[K, V]{key(k, r), value(r), h.timestamp(r), r.Partition, *stamp}, nil)
		})
		if err != nil {
			yield(Row[K, V]{}, err)
		}
	}
}

func watch[K comparable, V any](ctx context.Context, h handle, key func(any, *row) K, value func(*row) V) (iter.Seq2[Change[K, V], error], error) {
	follow, err := h.watch(ctx)
	if err != nil {
		return nil, err
	}
	return func(yield func(Change[K, V], error) bool) {
		err := follow(func(k any, r *row) bool {
			change := Change[K, V]{Key: key(k, r), Time: h.timestamp(r)}
			if !r.Deleted {
				change.Value = millrace.Some(value(r))
			}
			return yield(change, nil)
		})
		if err != nil {
			yield(Change[K, V]{}, err)
		}
	}, nil
}
