package query

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/internal/host"
	"github.com/millrace-streams/millrace/internal/schema"
	"github.com/millrace-streams/millrace/internal/shape"
	"github.com/millrace-streams/millrace/internal/tap"
)

// A handle is a reader without its types. A mistake in making it, or in the keys
// that it is narrowed to, is kept for the query to return.
type handle struct {
	app  App
	q    request
	keys shape.Keys
	err  error
}

func newHandle[K comparable, V any](app App, name string, kind tap.Kind, declared codec.Codec[V]) handle {
	h := handle{app: app, q: newRequest(name)}
	h.q.types = &types{kind: kind, key: reflect.TypeFor[K](), value: reflect.TypeFor[V]()}
	keys, err := shape.KeysOf(h.q.types.key)
	if outside := host.Of(app) == nil; outside && err == nil {
		if h.q.JSON = declared == nil; h.q.JSON {
			declared = codec.JSON[V]()
			if err = codec.Check(declared); err != nil {
				err = fmt.Errorf("%w; or declare the store with the Codec that the application keeps it in", err)
			}
		}
		saved := schema.ForState(declared)
		h.q.decode = func(data []byte) (any, error) { return saved.Decode(data) }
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
	p, err := backendOf(h.app).read(ctx, h.q)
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
	w, err := backendOf(h.app).watch(watching, h.q)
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
