package state

import "github.com/millrace-streams/millrace/internal/types"

// Most keys of a [Versioned] store have only one row, and a Sorted would be most of their
// cost. So while all keys are in memory, a key's first row is kept in its entry of the
// table. Its Header is then Present, and has the row's time, and its weight as the Pin.
// [Series.at] moves such a sole row into a Sorted.

// sole returns the row of entry i, which may be -1, if that is a sole row.
func (s *Series[V]) sole(i int32) (h *Header, v V, ok bool) {
	if i < 0 || !s.keys.header(i).Present {
		return nil, v, false
	}
	return s.keys.header(i), *types.As[V](s.keys.Value(i)), true
}

// putSole sets the row of k at a time, if that can be its sole row, and returns its entry or -1.
func (s *Series[V]) putSole(k types.Ptr, time int64, v V) int32 {
	if !s.keepsSoles || s.partial {
		return -1
	}
	k = s.keys.normal(k)
	i, hash := s.keys.Find(k)
	if i < 0 {
		i = s.keys.Insert(k, hash)
		s.total++
	} else if h, _, ok := s.sole(i); !ok || h.Time != time {
		return -1
	}
	h, row := s.keys.header(i), types.As[V](s.keys.Value(i))
	*row = v
	weight := int32(min(s.keys.key.Weigh(k)+s.Weigh(row), maxWeight))
	s.weight += int64(weight - h.Pin)
	h.Time, h.Pin, h.Present = time, weight, true
	return i
}

// promote gives a key with a sole row a Sorted.
func (s *Series[V]) promote(i int32) {
	h, v, _ := s.sole(i)
	was := *h
	*h = Header{}
	s.total--
	s.weight -= int64(was.Pin)
	o := s.attach(i)
	o.partial, o.lookups = false, 1
	if c := o.restore(ByTime(was.Time), v, was.stored); s.keys.dirtyBits.clear(i) {
		o.mark(c)
	}
}

func (s *Series[V]) changed() int { return s.changes + s.keys.dirtyBits.count }

func (s *Series[V]) flush() {
	s.sortedType.flush()
	s.keys.dirtyBits.drain(func(i int32) {
		h, v, _ := s.sole(i)
		s.reset(s.passing, s.keys.Key(i)).write(ByTime(h.Time), v)
		h.stored = true
	})
}
