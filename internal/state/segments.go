package state

import (
	"cmp"
	"iter"
)

// Segments is a store of one [Map] for each of a few times, such as the open
// windows. A segment is dropped whole, with one write to the backend.
type Segments[K comparable, V any] struct {
	space
	typ  *mapType[K, V]
	maps list[int64, *Map[K, V]]

	recent     *Map[K, V] // spares most records the search
	recentTime int64
	spare      *table[K, Row[V]] // the memory of the last one dropped
	renewing   Bound[int64]

	// A backfill can have very many open, so a batch weighs only those that it used.
	count int
	total weight
	used  []*Map[K, V]
	stale bool // any of them may have changed
}

// A weight is what is in memory.
type weight struct {
	rows  int
	bytes int64
}

// fewSegments are all weighed anyway, which covers a Map that an operator keeps between batches.
const fewSegments = 64

// NewSegments adds Segments to set. The kind says what its times mean.
func NewSegments[K comparable, V any](set *Set, schema Schema[K, V], kind string) *Segments[K, V] {
	s := &Segments[K, V]{typ: newMapType(schema)}
	s.space = set.add(schema.Name, kind, s)
	return s
}

// Open returns the segment of a time, and makes it if there is none.
func (s *Segments[K, V]) Open(time int64) *Map[K, V] {
	if s.recent != nil && s.recentTime == time {
		return s.recent
	}
	e, added := s.maps.put(cmp.Compare, time)
	if added {
		s.count++
		e.row = &Map[K, V]{space: within(s.space, TimeOrder, time), mapType: s.typ}
		if s.spare != nil {
			e.row.table, s.spare = *s.spare, nil
		} else {
			e.row.table = newTable[K, Row[V]](s.typ.Order.Compare)
		}
	}
	s.recent, s.recentTime = e.row, time
	return s.use(e.row)
}

func (s *Segments[K, V]) use(m *Map[K, V]) *Map[K, V] {
	if !m.used {
		m.used, s.used = true, append(s.used, m)
	}
	return m
}

func (s *Segments[K, V]) reweigh(m *Map[K, V], now weight) {
	s.total.rows += now.rows - m.weighed.rows
	s.total.bytes += now.bytes - m.weighed.bytes
	m.weighed, m.used = now, false
}

// Find returns the segment of a time, or nil.
func (s *Segments[K, V]) Find(time int64) *Map[K, V] {
	if t, m, ok := s.Seek(At(time), false); ok && t == time {
		return m
	}
	return nil
}

// Seek returns the first segment from b on.
func (s *Segments[K, V]) Seek(b Bound[int64], reverse bool) (int64, *Map[K, V], bool) {
	if e := s.maps.seek(cmp.Compare, b, reverse); e != nil {
		return e.key, s.use(e.row), true
	}
	return 0, nil, false
}

// Scan visits the segments of a Range. The loop may open and drop segments.
func (s *Segments[K, V]) Scan(r Range[int64]) iter.Seq2[int64, *Map[K, V]] {
	return walk(r, cmp.Compare, s.Seek)
}

// Drop deletes the segment of a time, whose Map must not be used again.
func (s *Segments[K, V]) Drop(time int64) {
	if e := s.maps.seek(cmp.Compare, At(time), false); e != nil && e.key == time {
		e.row.journalDrop()
	}
	if m := s.forget(time); m != nil && m.written {
		s.check(s.set.backend.DeletePrefix(m.prefix))
		s.wrote()
	}
}

// MayExceed reports whether a segment can have more than so many rows.
func (m *Map[K, V]) MayExceed(rows int) bool { return m.partial || len(m.table.entries) > rows }

func (s *Segments[K, V]) forget(time int64) *Map[K, V] {
	m, found := s.maps.delete(cmp.Compare, time)
	if found {
		s.count--
		s.reweigh(m, weight{})
		m.table.retain(func(*Row[V]) bool { return false })
		s.recent, s.spare = nil, &m.table
	}
	return m
}

func (s *Segments[K, V]) load(key, value []byte) {
	time, rest := decodeKey(&s.space, &TimeOrder, key)
	s.Open(time).load(rest, value)
}

func (s *Segments[K, V]) unload(key []byte) {
	time, rest := decodeKey(&s.space, &TimeOrder, key)
	if len(rest) == 0 {
		s.forget(time)
	} else if m := s.Find(time); m != nil {
		// A Journal has a dropped segment as the deletion of all its rows.
		if m.unload(rest); len(m.table.entries) == 0 {
			s.forget(time)
		}
	}
}

func (s *Segments[K, V]) markPartial() {
	for b := (Bound[int64]{}); ; {
		time, ok := seekKey(&s.space, &TimeOrder, b, false)
		if !ok {
			return
		}
		s.Open(time).markPartial()
		b = Past(time)
	}
}

func (s *Segments[K, V]) changed() (rows int) {
	for e := range s.maps.all() {
		rows += e.row.changed()
	}
	return rows
}

func (s *Segments[K, V]) flush() {
	s.stale = true
	for e := range s.maps.all() {
		e.row.flush()
	}
}

func (s *Segments[K, V]) renew(quota *int) bool {
	for time, m := range s.Scan(Range[int64]{Low: s.renewing}) {
		if !m.renew(quota) {
			s.renewing = At(time)
			return false
		}
	}
	s.renewing = Bound[int64]{}
	return true
}

func (s *Segments[K, V]) measure() (rows int, bytes int64) {
	if s.stale || s.count <= fewSegments {
		for e := range s.maps.all() {
			s.use(e.row)
		}
	}
	for _, m := range s.used {
		if m.used { // or else it has been dropped
			rows, bytes := m.measure()
			s.reweigh(m, weight{rows, bytes})
		}
	}
	clear(s.used)
	s.used, s.recent, s.stale = s.used[:0], nil, false
	return s.total.rows, s.total.bytes
}

func (s *Segments[K, V]) evict() {
	s.spare, s.stale = nil, true
	for e := range s.maps.all() {
		e.row.evict()
	}
}
