package process

import (
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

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
	s := newList(keys.Processor, spec, "keyed list", func() K { return keys.Current(spec.Name) })
	keys.prefetch = append(keys.prefetch, s.rows.Prefetch)
	return s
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

// Last returns a number that no element so far is above.
func (s *List[K, V]) Last() int64 { return *s.count }

// Next returns the current key's first element with a number above after and up
// to last, and that number.
func (s *List[K, V]) Next(after, last int64) (v state.Maybe[V], at int64) {
	k := s.key()
	for rows := s.rows.Read(k); !v.Present; after = at {
		var e stamped[V]
		var found bool
		if at, e, found = rows.Seek(state.Past(after), false); !found || at > last {
			break
		}
		v = s.read(k, at, e)
	}
	return v, at
}
