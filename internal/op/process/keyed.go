package process

import (
	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// Keyed says how a processor keeps state that belongs to the key of each call.
type Keyed[K comparable, V any] struct {
	Spec[K, V]
	TTL TTL
}

// KeyedValues is how keyed values and lists are read from outside. It visits what
// is stored, even if that has expired.
type KeyedValues[K comparable, V any] func(visit func(K, V))

// KeyedEntries is [KeyedValues] for maps.
type KeyedEntries[K, S comparable, V any] func(visit func(K, S, V))

// A Value is one value for each key.
type Value[K comparable, V any] struct {
	Spec[K, V]
	keys     *Keys[K]
	rows     *state.Map[K, V]
	life     *lifetime[K]
	notifier Notifier[K]
}

// NewValue adds a Value to a processor.
func NewValue[K comparable, V any](keys *Keys[K], spec Keyed[K, V]) *Value[K, V] {
	rows := state.NewMapOfKind(keys.State, spec.Schema, spec.TTL.kind("keyed value"))
	*task.Store[*KeyedValues[K, V]](keys.Task, spec.Name) = new(KeyedValues[K, V](func(visit func(K, V)) {
		for k, row := range rows.All() {
			visit(k, row.Value)
		}
	}))
	life := newLifetime(keys.Processor, spec.TTL, spec.Name, spec.Order, func(k K, cutoff int64) {
		if row := rows.Get(k); row.Present && row.Time <= cutoff {
			rows.Delete(k)
		}
	})
	notifier := serve(keys.Op, spec.Name, &rows.Order, rows.Keys, func(k K, f *queryable.Filter, yield func(queryable.Row) bool) {
		if row := rows.Get(k); row.Present && !life.hides(row.Time, f.Now) {
			yield(queryable.Row{Value: row.Value, Time: state.MinTime})
		}
	})
	keys.prefetch = append(keys.prefetch, rows.Prefetch)
	return &Value[K, V]{spec.Spec, keys, rows, life, notifier}
}

// Get returns the current key's value.
func (s *Value[K, V]) Get() (v state.Maybe[V]) {
	k := s.keys.Current(s.Name)
	row := s.rows.Peek(k)
	if row == nil || !row.Present || s.life.expired(row.Time) {
		return v
	}
	v.Value, v.Present = row.Value, true
	if s.life.refreshes(row.Time) {
		s.rows.Put(k, v.Value, s.life.stamp(k))
	}
	if s.Clone != nil {
		v.Value = s.Clone(v.Value)
	}
	return v
}

// Set sets the current key's value.
func (s *Value[K, V]) Set(v V) {
	k := s.keys.Current(s.Name)
	s.rows.Put(k, s.Copy(v), s.life.stamp(k))
	if s.notifier.On && s.notifier.Watched(k) {
		s.notifier.Changed(queryable.Row{Value: v, Time: state.MinTime})
	}
}

// Clear removes the current key's value.
func (s *Value[K, V]) Clear() {
	k := s.keys.Current(s.Name)
	if s.notifier.On && s.notifier.Watched(k) && s.rows.Get(k).Present {
		s.notifier.Changed(queryable.Row{Time: state.MinTime, Deleted: true})
	}
	s.rows.Delete(k)
}

// Accumulate folds v into the current key's value, in place. It panics if the fold does.
func Accumulate[K comparable, V, A any](s *Value[K, A], fold *Fold[K, V, A], v V) {
	k := s.keys.Current(s.Name)
	ref := s.rows.Ref(k)
	if !ref.Present || s.life.expired(ref.Time) {
		s.rows.Release(ref)
		s.rows.Put(k, fold.First(k, v), s.life.stamp(k))
	} else {
		if s.rows.Save(ref); fold.undo != nil {
			fold.undo.mustCall(fold.Add, k, noWindow, &ref.Value, v)
		} else {
			ref.Value = fold.Add(k, ref.Value, v)
		}
		ref.Time = max(ref.Time, s.life.stamp(k))
	}
	if s.notifier.On && s.notifier.Watched(k) {
		s.notifier.Changed(queryable.Row{Value: s.rows.Get(k).Value, Time: state.MinTime})
	}
}
