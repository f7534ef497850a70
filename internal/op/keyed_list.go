package op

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

// All visits the elements that the current key's list has now.
func (s *List[K, V]) All(yield func(V) bool) {
	s.Scan(state.Range[int64]{High: state.At(*s.count)}, func(_ int64, v V) bool { return yield(v) })
}
