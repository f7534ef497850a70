package query

import (
	"context"
	"fmt"
	"iter"
	"reflect"
	"slices"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/internal/shape"
	"github.com/millrace-streams/millrace/internal/tap"
)

// A Result is what a store has for one key.
type Result[V any] struct {
	Value millrace.Optional[V]

	// Time is the event time of the value. Keyed state has none.
	Time time.Time

	Stamp
}

// A Row is one step of a scan. Its Stamp is that of its page.
type Row[K comparable, V any] struct {
	Key   K
	Value V

	// Time is the event time of the value. Windows and keyed state have none.
	Time time.Time

	Partition int
	Stamp
}

// A Change is a write to a store. An absent Value is a delete.
type Change[K comparable, V any] struct {
	Key   K
	Value millrace.Optional[V]
	Time  time.Time // as in a Row
}

// A handle is a reader without its types. A mistake in making it, or in the keys
// that it is narrowed to, is kept for the query to return.
type handle struct {
	source Source
	q      request
	keys   shape.Keys
	err    error
}

func newHandle[K comparable, V any](from Source, name string, kind tap.Kind, declared codec.Codec[V]) handle {
	h := handle{source: from, q: newRequest(name)}
	h.q.types = &types{kind: kind, key: reflect.TypeFor[K](), value: reflect.TypeFor[V]()}
	keys, err := shape.KeysOf(h.q.types.key)
	if _, outside := from.(*Client); outside && err == nil {
		if h.q.JSON = declared == nil; h.q.JSON {
			declared = codec.JSON[V]()
			if err = codec.Check(declared); err != nil {
				err = fmt.Errorf("%w; or declare the store with the Codec that the application keeps it in", err)
			}
		}
		h.q.decode = func(data []byte) (any, error) { return declared.Decode(data) }
	}
	if h.keys = keys; err != nil {
		h.err = fail(invalid, "store %q: %v", name, err)
	}
	return h
}

func (h handle) with(o Options) handle {
	o.AtLeast = slices.Clone(o.AtLeast)
	h.q.Options = o
	return h
}

func (h *handle) encode(key any) []byte {
	if h.err != nil {
		return nil
	}
	data, err := h.keys.Encode(key)
	if err != nil {
		h.err = fail(invalid, "%v", err)
	}
	return data
}

func within[K comparable](h handle, keys millrace.Range[K]) handle {
	if keys.From.Present {
		h.q.Low = h.encode(keys.From.Value)
	}
	if keys.To.Present {
		h.q.High = h.encode(keys.To.Value)
	}
	h.q.ExcludeHigh, h.q.Reverse = keys.ExcludeTo, keys.Reverse
	return h
}

// during keeps h to a period, in which a zero time is no limit.
func (h handle) during(from, to time.Time) handle {
	if !from.IsZero() {
		h.q.From = millisOf(from)
	}
	if !to.IsZero() {
		h.q.To = millisOf(to)
	}
	return h
}

func (h *handle) read(ctx context.Context) (*page, error) {
	if h.err != nil {
		return nil, h.err
	}
	p, err := backendOf(h.source).read(ctx, h.q)
	return p, finish(ctx, err)
}

func (h handle) count(ctx context.Context) (int64, Stamp, error) {
	h.q.Count = true
	p, err := h.read(ctx)
	if err != nil {
		return 0, Stamp{}, err
	}
	return p.Count, p.Stamp, nil
}

func (h handle) owner(ctx context.Context, key any) (Owner, error) {
	h.q.Keys, h.q.Owner = [][]byte{h.encode(key)}, true
	p, err := h.read(ctx)
	if err != nil {
		return Owner{}, err
	}
	return *p.Owner, nil
}

func (h *handle) timestamp(r *row) time.Time {
	switch h.q.types.kind {
	case tap.KeyValue:
		return timeOf(r.Time)
	case tap.Versioned:
		return timeOf(r.Start)
	default:
		return time.Time{}
	}
}

// firstPage is small, so that a loop which stops early has asked for little.
const firstPage = 64

// rows calls yield with each row of a scan, and its decoded key.
func (h handle) rows(ctx context.Context, yield func(key any, r *row, stamp *Stamp) bool) error {
	for h.q.Limit = firstPage; ; h.q.Limit = min(4*h.q.Limit, maxRows) {
		p, err := h.read(ctx)
		if err != nil {
			return err
		}
		for i := range p.Rows {
			key, _, err := h.keys.Decode(p.Rows[i].Key)
			if err != nil || !yield(key, &p.Rows[i], &p.Stamp) {
				return err
			}
		}
		if h.q.After = p.Next; p.Next == nil {
			return nil
		}
	}
}

// watch starts watching, and returns what passes the changes on until it fails.
func (h handle) watch(ctx context.Context) (follow func(yield func(key any, r *row) bool) error, _ error) {
	if h.err != nil {
		return nil, h.err
	}
	watching, stop := context.WithCancel(ctx)
	w, err := backendOf(h.source).watch(watching, h.q)
	if err != nil {
		stop()
		return nil, finish(ctx, err)
	}
	return func(yield func(any, *row) bool) error {
		defer stop()
		for {
			changes, end := w.Take()
			for _, change := range changes {
				key, _, err := h.keys.Decode(change.Key)
				if err != nil || !yield(key, new(rowOf(change))) {
					return err
				}
			}
			if end != nil {
				return finish(ctx, end)
			}
			<-w.News()
		}
	}, nil
}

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
