package process

import (
	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// The stores of a processor copy each value on its way in and on its way out.
// The working set keeps decoded values for as long as memory allows, so without
// that a change in place would last on one backend and be lost on the other.

// A UserStore is a key-value store of a processor.
type UserStore[K comparable, V any] struct {
	Spec[K, V]
	rows     *state.Map[K, V]
	notifier Notifier[K]

	writes int
	last   K // the key of the last write
}

// NewUserStore adds a UserStore to o's task.
func NewUserStore[K comparable, V any](o *task.Op, spec Spec[K, V], kind string) *UserStore[K, V] {
	s := &UserStore[K, V]{Spec: spec, rows: state.NewMapOfKind(o.State, spec.Schema, kind)}
	s.notifier = ServeMap(o, spec.Name, s.rows)
	return s
}

// Get returns the value of k.
func (s *UserStore[K, V]) Get(k K) state.Maybe[V] {
	row := s.rows.Get(k)
	return s.Copied(row.Value, row.Present)
}

// Copied returns a copy of a value that may be absent.
func (s *Spec[K, V]) Copied(v V, present bool) state.Maybe[V] {
	if !present {
		return state.Maybe[V]{}
	}
	return state.Just(s.Copy(v))
}

// Put sets the value of k.
func (s *UserStore[K, V]) Put(k K, v V, time int64) {
	s.writes, s.last = s.writes+1, k
	s.rows.Put(k, s.Copy(v), time)
	if s.notifier.On && s.notifier.Watched(k) {
		s.notifier.Changed(queryable.Row{Value: v, Time: time})
	}
}

// Delete removes the value of k.
func (s *UserStore[K, V]) Delete(k K, time int64) {
	s.writes, s.last = s.writes+1, k
	if s.notifier.On && s.notifier.Watched(k) && s.rows.Get(k).Present {
		s.notifier.Changed(queryable.Row{Time: time, Deleted: true})
	}
	s.rows.Delete(k)
}

// Scan visits the rows of a Range. The loop sees its own writes.
func (s *UserStore[K, V]) Scan(r state.Range[K], yield func(K, V) bool) {
	for again := true; again; {
		again = false
		for k, row := range s.rows.Scan(r) {
			before := s.writes
			if !yield(k, s.Copy(row.Value)) {
				return
			}
			// A scan of the disk reads ahead, and would miss a write to another key.
			if n := s.writes - before; n > 1 || n == 1 && s.last != k {
				if again = true; r.Reverse {
					r.High = state.Past(k)
				} else {
					r.Low = state.Past(k)
				}
				break
			}
		}
	}
}
