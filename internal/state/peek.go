package state

import (
	"fmt"
	"iter"
)

// Peek calls read for a reader from outside the task, whose lookups add nothing to
// the working set. Nothing may be evicting from that, as on a standby, and its room
// is for the keys that records use.
//
// A panic is returned as an error. A [Fault] may have cut a write-back short, so
// it is also raised again by the next EnforceBudget, Commit or Flush.
func (s *Set) Peek(read func()) (err error) {
	if s.fault != nil {
		return s.fault
	}
	s.peeking = true
	defer func() {
		s.peeking = false
		switch r := recover().(type) {
		case nil:
		case Fault:
			s.fault, err = r.Err, r.Err
		default:
			err = fmt.Errorf("panic: %v", r)
		}
	}()
	read()
	return nil
}

func (s *Set) raise() {
	if s.fault != nil {
		panic(Fault{s.fault})
	}
}

// Keys visits the keys of a Range.
func (m *Map[K, V]) Keys(r Range[K]) iter.Seq[K] {
	return func(yield func(K) bool) {
		m.Scan(r)(func(k K, _ Row[V]) bool { return yield(k) })
	}
}

// A Seeker finds the first key of a Range in one place.
type Seeker[K comparable] func(Range[K]) (K, bool)

// FirstOf returns the Seeker of what keys visits.
func FirstOf[K comparable](keys func(Range[K]) iter.Seq[K]) Seeker[K] {
	return func(r Range[K]) (first K, ok bool) {
		keys(r)(func(k K) bool {
			first, ok = k, true
			return false
		})
		return first, ok
	}
}

// Union visits the keys of a Range that are in any of several places, once each.
func Union[K comparable](r Range[K], compare func(a, b K) int, places []Seeker[K]) iter.Seq[K] {
	return func(yield func(K) bool) {
		heads := make([]Bound[K], len(places))
		for i, seek := range places {
			heads[i].Key, heads[i].Set = seek(r)
		}
		for {
			var next Bound[K]
			for _, head := range heads {
				if head.Set && (!next.Set || (compare(head.Key, next.Key) < 0) != r.Reverse) {
					next = head
				}
			}
			if !next.Set || !yield(next.Key) {
				return
			}
			start, _ := r.ends()
			*start = Past(next.Key)
			for i, seek := range places {
				if heads[i] == next {
					heads[i].Key, heads[i].Set = seek(r)
				}
			}
		}
	}
}

// Among returns the Seeker of some keys.
func Among[K comparable](keys []K, compare func(a, b K) int) Seeker[K] {
	var sorted list[K, struct{}]
	for _, k := range keys {
		sorted.put(compare, k)
	}
	seek := func(from Bound[K], reverse bool) (k K, row struct{}, ok bool) {
		if e := sorted.seek(compare, from, reverse); e != nil {
			return e.key, e.row, true
		}
		return k, row, false
	}
	return func(r Range[K]) (first K, ok bool) {
		walk(r, compare, seek)(func(k K, _ struct{}) bool {
			first, ok = k, true
			return false
		})
		return first, ok
	}
}
