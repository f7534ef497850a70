package process

import (
	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// Entries are sorted rows for each key: the entries of a map, or the elements of
// a list by their numbers. Each is a row of the backend, and expires by itself.
type Entries[K, S comparable, V any] struct {
	Spec[K, V]
	key      func() K
	order    types.Order[S]
	rows     *state.Series[K, S, stamped[V]]
	life     *lifetime[K]
	notifier Notifier[K]
}

// NewKeyedMap adds a map for each key to a processor.
func NewKeyedMap[K, S comparable, V any](keys *Keys[K], spec Keyed[K, V], order types.Order[S]) *Entries[K, S, V] {
	s := newEntries(keys.Processor, spec, order, "keyed map", func() K { return keys.Current(spec.Name) })
	keys.prefetch = append(keys.prefetch, s.rows.Prefetch)
	*task.Store[*KeyedEntries[K, S, V]](keys.Task, spec.Name) = new(KeyedEntries[K, S, V](s.each))
	return s
}

func newEntries[K, S comparable, V any](p *Processor, spec Keyed[K, V], order types.Order[S], kind string, key func() K) *Entries[K, S, V] {
	schema := state.Schema[S, stamped[V]]{Name: spec.Name, Order: order, Codec: stampedCodec[V]{spec.Codec}}
	series := state.NewSeries(p.State, spec.Order, schema, spec.TTL.kind(kind))

	// A key is visited four times in a Span at most, so this reads an entry about
	// as often over its life.
	life := newLifetime(p, spec.TTL, spec.Name, spec.Order, func(k K, cutoff int64) {
		rows := series.Read(k)
		for at, e := range rows.Scan(state.Range[S]{}) {
			if e.stamp <= cutoff {
				rows.Delete(at)
			}
		}
	})
	notifier := serve(p.Op, spec.Name, &spec.Order, series.Keys, func(k K, f *queryable.Filter, yield func(queryable.Row) bool) {
		r := state.Range[S]{Reverse: f.Reverse}
		if first, _, err := order.Decode(f.Entry); err == nil && f.Reverse {
			r.High = state.At(first)
		} else if err == nil {
			r.Low = state.At(first)
		}
		series.Read(k).Scan(r)(func(at S, e stamped[V]) bool {
			return life.hides(e.stamp, f.Now) || yield(queryable.Row{Value: e.value, Entry: order.Append(nil, at)})
		})
	})
	return &Entries[K, S, V]{spec.Spec, key, order, series, life, notifier}
}

func (s *Entries[K, S, V]) each(visit func(K, S, V)) {
	for k := range s.rows.Keys(state.Range[K]{}) {
		for at, e := range s.rows.Read(k).Scan(state.Range[S]{}) {
			visit(k, at, e.value)
		}
	}
}

func (s *Entries[K, S, V]) normal(at S) S {
	if s.order.Normalize != nil {
		return s.order.Normalize(at)
	}
	return at
}

// read returns a copy of an entry's value, unless it has expired.
func (s *Entries[K, S, V]) read(k K, at S, e stamped[V]) state.Maybe[V] {
	if s.life.expired(e.stamp) {
		return state.Maybe[V]{}
	}
	if s.life.refreshes(e.stamp) {
		s.rows.Open(k).Put(at, stamped[V]{e.value, s.life.stamp(k)})
	}
	return state.Just(s.Copy(e.value))
}

// Get returns an entry of the current key.
func (s *Entries[K, S, V]) Get(at S) state.Maybe[V] {
	k, at := s.key(), s.normal(at)
	if e, ok := s.rows.Read(k).Get(at); ok {
		return s.read(k, at, e)
	}
	return state.Maybe[V]{}
}

// Put sets an entry of the current key, and reads nothing.
func (s *Entries[K, S, V]) Put(at S, v V) {
	k := s.key()
	s.rows.Open(k).Put(s.normal(at), stamped[V]{s.Copy(v), s.life.stamp(k)})
	if s.notifier.On && s.notifier.Watched(k) {
		s.notifier.Changed(queryable.Row{Value: v, Entry: s.order.Append(nil, s.normal(at))})
	}
}

// Delete removes an entry of the current key.
func (s *Entries[K, S, V]) Delete(at S) {
	k := s.key()
	s.remove(k, s.rows.Read(k), s.normal(at))
}

func (s *Entries[K, S, V]) remove(k K, rows *state.Sorted[S, stamped[V]], at S) {
	if s.notifier.On && s.notifier.Watched(k) {
		if _, had := rows.Get(at); had {
			s.notifier.Changed(queryable.Row{Entry: s.order.Append(nil, at), Deleted: true})
		}
	}
	rows.Delete(at)
}

// Scan visits entries of the current key. The loop sees its own writes.
func (s *Entries[K, S, V]) Scan(r state.Range[S], yield func(S, V) bool) {
	k := s.key()
	for at, e := range s.rows.Read(k).Scan(r) {
		if v := s.read(k, at, e); v.Present && !yield(at, v.Value) {
			return
		}
	}
}

// Clear removes the entries of the current key.
func (s *Entries[K, S, V]) Clear() {
	k := s.key()
	rows := s.rows.Read(k)
	for at := range rows.Scan(state.Range[S]{}) {
		s.remove(k, rows, at)
	}
}
