package state

import (
	"iter"
	"slices"
)

// Segments is a store of one [Map] for each of a few times, such as the open
// windows. A segment is dropped whole, with one write to the backend.
type Segments struct {
	space
	typ  *mapType
	maps list[*Map]

	recent     *Map // spares most records the search
	recentTime int64
	spare      *Table // the memory of the last one dropped
	renewing   Bound

	// A backfill can have very many open, so a batch weighs only those that it used.
	count int
	total weight
	used  []*Map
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
func NewSegments(set *Set, schema Schema, kind string) *Segments {
	s := &Segments{typ: newMapType(schema)}
	s.space = set.add(schema.Name, kind, s)
	return s
}

// Open returns the segment of a time, and makes it if there is none.
func (s *Segments) Open(time int64) *Map {
	if s.recent != nil && s.recentTime == time {
		return s.recent
	}
	e, added := s.maps.put(&TimeOrder, ByTime(time))
	if added {
		s.count++
		e.row = &Map{space: space{s.storage, AppendTime(slices.Clip(s.prefix), time)}, mapType: s.typ}
		if s.spare != nil {
			e.row.table, s.spare = *s.spare, nil
		} else {
			e.row.table = s.typ.newTable()
		}
	}
	s.recent, s.recentTime = e.row, time
	return s.use(e.row)
}

func (s *Segments) use(m *Map) *Map {
	if !m.used {
		m.used, s.used = true, append(s.used, m)
	}
	return m
}

func (s *Segments) reweigh(m *Map, now weight) {
	s.total.rows += now.rows - m.weighed.rows
	s.total.bytes += now.bytes - m.weighed.bytes
	m.weighed, m.used = now, false
}

// Find returns the segment of a time, or nil.
func (s *Segments) Find(time int64) *Map {
	if t, m, ok := s.Seek(AtTime(time), false); ok && t == time {
		return m
	}
	return nil
}

// Seek returns the first segment from b on.
func (s *Segments) Seek(b Bound, reverse bool) (int64, *Map, bool) {
	if e := s.maps.seek(&TimeOrder, b, reverse); e != nil {
		return e.key.Time, s.use(e.row), true
	}
	return 0, nil, false
}

// Scan visits the segments of a Range. The loop may open and drop segments.
func (s *Segments) Scan(r Range) iter.Seq2[int64, *Map] {
	seek := func(b Bound, reverse bool) (SortKey, *Map, bool) {
		time, m, ok := s.Seek(b, reverse)
		return ByTime(time), m, ok
	}
	return func(yield func(int64, *Map) bool) {
		walk(r, &TimeOrder, seek, func(at SortKey, m *Map) bool { return yield(at.Time, m) })
	}
}

// Drop deletes the segment of a time, whose Map must not be used again.
func (s *Segments) Drop(time int64) {
	if e := s.maps.seek(&TimeOrder, AtTime(time), false); e != nil && e.key.Time == time {
		e.row.journalDrop()
	}
	if m := s.forget(time); m != nil && m.written {
		s.check(s.set.backend.DeletePrefix(m.prefix))
		s.wrote()
	}
}

// MayExceed reports whether a segment can have more than so many rows.
func (m *Map) MayExceed(rows int) bool { return m.partial || m.table.Len() > rows }

func (s *Segments) forget(time int64) *Map {
	m, found := s.maps.delete(&TimeOrder, ByTime(time))
	if found {
		s.count--
		s.reweigh(m, weight{})
		m.table.Reset()
		s.recent, s.spare = nil, &m.table
	}
	return m
}

func (s *Segments) load(key, value []byte) {
	at, rest := s.decodeKey(&TimeOrder, key)
	s.Open(at.Time).load(rest, value)
}

func (s *Segments) unload(key []byte) {
	at, rest := s.decodeKey(&TimeOrder, key)
	time := at.Time
	if len(rest) == 0 {
		s.forget(time)
	} else if m := s.Find(time); m != nil {
		// A Journal has a dropped segment as the deletion of all its rows.
		if m.unload(rest); m.table.Len() == 0 {
			s.forget(time)
		}
	}
}

func (s *Segments) markPartial() {
	for b := (Bound{}); ; {
		at, ok := s.seekKey(&TimeOrder, b, false)
		if !ok {
			return
		}
		s.Open(at.Time).markPartial()
		b = Past(at)
	}
}

func (s *Segments) changed() (rows int) {
	for e := range s.maps.all() {
		rows += e.row.changed()
	}
	return rows
}

func (s *Segments) flush() {
	s.stale = true
	for e := range s.maps.all() {
		e.row.flush()
	}
}

func (s *Segments) renew(quota *int) bool {
	for time, m := range s.Scan(Range{Low: s.renewing}) {
		if !m.renew(quota) {
			s.renewing = AtTime(time)
			return false
		}
	}
	s.renewing = Bound{}
	return true
}

func (s *Segments) measure() (rows int, bytes int64) {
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

func (s *Segments) evict(share float64) {
	s.spare, s.stale = nil, true
	for e := range s.maps.all() {
		e.row.evict(share)
	}
}

func (s *Segments) forgetAll() {
	*s = Segments{space: s.space, typ: s.typ}
}
