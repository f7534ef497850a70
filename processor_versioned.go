package millrace

import (
	"iter"
	"time"

	"github.com/millrace-streams/millrace/internal/op"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// A VersionedHandle is a [Processor]'s way to its partition of a [VersionedStore].
type VersionedHandle[K comparable, V any] struct{ handle handle[versionedPart[K, V]] }

type versionedPart[K comparable, V any] struct {
	op.Spec[K, V]
	rows    *op.Versions[K, V]
	unowned op.UnownedWrites[K]
}

// UseVersionedStore gives p a versioned store, as [UseStore] does.
func UseVersionedStore[K, K2 comparable, V any](p *Processor[K], store VersionedStore[K2, V], options ...StoreOption[K2, K]) VersionedHandle[K2, V] {
	st := p.declare("UseVersionedStore")
	spec := copying(st, store.declare())
	unowned := ownRows(st, &spec.Order, spec.Named, options)
	return VersionedHandle[K2, V]{addPart(p, st, func(keys *op.Keys[K]) *versionedPart[K2, V] {
		spec := spec
		spec.Watermarked = keys.Watermarked
		return &versionedPart[K2, V]{spec, op.OpenVersioned(keys.Op, spec), unowned(keys)}
	})}
}

// Put writes a copy of v as the version of a key from a time on, in place of any
// at that very time. validTo is when the next version starts, and is absent if
// this is the newest. If the time is before the store's history, Put counts the
// write as dropped and ok is false.
func (h VersionedHandle[K, V]) Put(c Context, key K, v V, at time.Time) (validTo Optional[time.Time], ok bool) {
	s := h.handle.in(c)
	next, ok := s.put(c, key, state.Just(s.Copy(v)), mustMillis("Put", at))
	if ok && next != state.End {
		validTo = Some(task.UTC(next))
	}
	return validTo, ok
}

// Delete ends the version that is valid at a time, and returns it as it was.
// Later versions stay. ok is as for [VersionedHandle.Put].
func (h VersionedHandle[K, V]) Delete(c Context, key K, at time.Time) (old Optional[Version[V]], ok bool) {
	s, millis := h.handle.in(c), mustMillis("Delete", at)
	old = s.asOf(key, millis)
	if _, ok = s.put(c, key, state.Maybe[V]{}, millis); !ok {
		return Optional[Version[V]]{}, false
	}
	return old, true
}

func (s *versionedPart[K, V]) put(c Context, key K, v state.Maybe[V], at int64) (next int64, ok bool) {
	s.unowned.Note(key)
	if next, ok = s.rows.Put(key, v, at, c.run.Horizon); !ok {
		c.run.Counts.Dropped++
	}
	return next, ok
}

// Get returns a key's newest version, unless that is a delete.
func (h VersionedHandle[K, V]) Get(c Context, key K) Optional[Version[V]] {
	return h.handle.in(c).asOf(key, state.End)
}

// GetAsOf returns the version that is valid at a time. Before the store's history,
// it finds only a key's newest.
func (h VersionedHandle[K, V]) GetAsOf(c Context, key K, at time.Time) Optional[Version[V]] {
	return h.handle.in(c).asOf(key, mustMillis("GetAsOf", at))
}

func (s *versionedPart[K, V]) asOf(key K, at int64) Optional[Version[V]] {
	for v := range s.rows.Versions(key, at, at, false) {
		return Some(s.version(v))
	}
	return Optional[Version[V]]{}
}

func (s *versionedPart[K, V]) version(v state.Version[V]) Version[V] {
	version := Version[V]{Value: s.Copy(v.Value), ValidFrom: task.UTC(v.From)}
	if v.To != state.End {
		version.ValidTo = Some(task.UTC(v.To))
	}
	return version
}

// Versions visits the versions of a key that are valid at any time from one
// instant to another, oldest first. A zero time is no limit.
func (h VersionedHandle[K, V]) Versions(c Context, key K, from, to time.Time) iter.Seq[Version[V]] {
	return func(yield func(Version[V]) bool) {
		for _, v := range h.Scan(c, Between(key, key), from, to) {
			if !yield(v) {
				return
			}
		}
	}
}

// Scan is [VersionedHandle.Versions] for each key of a Range. A reverse Range
// also reverses the versions of each key.
func (h VersionedHandle[K, V]) Scan(c Context, keys Range[K], from, to time.Time) iter.Seq2[K, Version[V]] {
	return func(yield func(K, Version[V]) bool) {
		s := h.handle.in(c)
		first, last := millisOr(from, state.MinTime), millisOr(to, state.End)
		if first > last {
			return
		}
		for k := range s.rows.Keys(keys.bounds(s.Order.Normalize)) {
			for v := range s.rows.Versions(k, first, last, keys.Reverse) {
				if !yield(k, s.version(v)) {
					return
				}
			}
		}
	}
}
