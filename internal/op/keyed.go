package op

import (
	"github.com/millrace-streams/millrace/internal/shape"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/tap"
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
	keys *Keys[K]
	rows *state.Map[K, V]
	life *lifetime[K]
	tell Teller[K]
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
	tell := serve(keys.Op, spec.Name, &rows.Order, rows.Keys, func(k K, f *tap.Filter, yield func(tap.Row) bool) {
		if row := rows.Get(k); row.Present && !life.hides(row.Time, f.Now) {
			yield(tap.Row{Value: row.Value, Time: state.Dawn})
		}
	})
	return &Value[K, V]{spec.Spec, keys, rows, life, tell}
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
	if s.tell.On && s.tell.Watched(k) {
		s.tell.Changed(tap.Row{Value: v, Time: state.Dawn})
	}
}

// Clear removes the current key's value.
func (s *Value[K, V]) Clear() {
	k := s.keys.Current(s.Name)
	if s.tell.On && s.tell.Watched(k) && s.rows.Get(k).Present {
		s.tell.Changed(tap.Row{Time: state.Dawn, Deleted: true})
	}
	s.rows.Delete(k)
}

// Accumulate folds v into the current key's value, in place.
func Accumulate[K comparable, V, A any](s *Value[K, A], fold *Fold[K, V, A], v V) {
	k := s.keys.Current(s.Name)
	ref := s.rows.Ref(k)
	if !ref.Present || s.life.expired(ref.Time) {
		s.rows.Release(ref)
		s.rows.Put(k, fold.First(k, v), s.life.stamp(k))
	} else {
		// Saving first gives the backend even a change that a panic cuts short.
		s.rows.Save(ref)
		ref.Value = fold.Add(k, ref.Value, v)
		ref.Time = max(ref.Time, s.life.stamp(k))
	}
	if s.tell.On && s.tell.Watched(k) {
		s.tell.Changed(tap.Row{Value: s.rows.Get(k).Value, Time: state.Dawn})
	}
}

// Entries are sorted rows for each key: the entries of a map, or the elements of
// a list by their numbers. Each is a row of the backend, and expires by itself.
type Entries[K, S comparable, V any] struct {
	Spec[K, V]
	key   func() K
	order shape.Order[S]
	rows  *state.Series[K, S, stamped[V]]
	life  *lifetime[K]
	tell  Teller[K]
}

// NewKeyedMap adds a map for each key to a processor.
func NewKeyedMap[K, S comparable, V any](keys *Keys[K], spec Keyed[K, V], order shape.Order[S]) *Entries[K, S, V] {
	s := newEntries(keys.Processor, spec, order, "keyed map", func() K { return keys.Current(spec.Name) })
	*task.Store[*KeyedEntries[K, S, V]](keys.Task, spec.Name) = new(KeyedEntries[K, S, V](s.each))
	return s
}

func newEntries[K, S comparable, V any](p *Processor, spec Keyed[K, V], order shape.Order[S], kind string, key func() K) *Entries[K, S, V] {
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
	tell := serve(p.Op, spec.Name, &spec.Order, series.Keys, func(k K, f *tap.Filter, yield func(tap.Row) bool) {
		r := state.Range[S]{Reverse: f.Reverse}
		if first, _, err := order.Decode(f.Entry); err == nil && f.Reverse {
			r.High = state.At(first)
		} else if err == nil {
			r.Low = state.At(first)
		}
		series.Read(k).Scan(r)(func(at S, e stamped[V]) bool {
			return life.hides(e.stamp, f.Now) || yield(tap.Row{Value: e.value, Entry: order.Append(nil, at)})
		})
	})
	return &Entries[K, S, V]{spec.Spec, key, order, series, life, tell}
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
	if s.tell.On && s.tell.Watched(k) {
		s.tell.Changed(tap.Row{Value: v, Entry: s.order.Append(nil, s.normal(at))})
	}
}

// Delete removes an entry of the current key.
func (s *Entries[K, S, V]) Delete(at S) {
	k := s.key()
	s.remove(k, s.rows.Read(k), s.normal(at))
}

func (s *Entries[K, S, V]) remove(k K, rows *state.Sorted[S, stamped[V]], at S) {
	if s.tell.On && s.tell.Watched(k) {
		if _, had := rows.Get(at); had {
			s.tell.Changed(tap.Row{Entry: s.order.Append(nil, at), Deleted: true})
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

// A List is a list of values for each key.
type List[K comparable, V any] struct {
	*Entries[K, int64, V]

	// count numbers the elements of all keys, so that an append need not find
	// the end of its list. Each task takes its own share of the numbers, so that
	// a savepoint can put the lists of several tasks together.
	count           *int64
	partition, step int64
}

// NewList adds a List to a processor.
func NewList[K comparable, V any](keys *Keys[K], spec Keyed[K, V]) *List[K, V] {
	return newList(keys.Processor, spec, "keyed list", func() K { return keys.Current(spec.Name) })
}

// NewTaskList adds one list for the whole task. Its kind says how a change in
// the number of tasks is to share out the elements.
func NewTaskList[V any](p *Processor, spec Spec[struct{}, V], kind string) *List[struct{}, V] {
	return newList(p, Keyed[struct{}, V]{Spec: spec}, kind, func() struct{} { return struct{}{} })
}

func newList[K comparable, V any](p *Processor, spec Keyed[K, V], kind string, key func() K) *List[K, V] {
	s := &List[K, V]{newEntries(p, spec, state.TimeOrder, kind, key), p.State.Scalar(spec.Name+"/count", 0), int64(p.Partition), int64(p.Partitions)}
	*task.Store[*KeyedValues[K, V]](p.Task, spec.Name) = new(KeyedValues[K, V](func(visit func(K, V)) {
		s.each(func(k K, _ int64, v V) { visit(k, v) })
	}))
	return s
}

// Append adds v to the end of the current key's list.
func (s *List[K, V]) Append(v V) {
	*s.count = state.Floor(*s.count, s.step) + s.step + s.partition
	s.Put(*s.count, v)
}

// All visits the elements that the current key's list has now.
func (s *List[K, V]) All(yield func(V) bool) {
	s.Scan(state.Range[int64]{High: state.At(*s.count)}, func(_ int64, v V) bool { return yield(v) })
}
