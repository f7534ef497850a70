package lsm

import (
	"bytes"
	"slices"
)

// A row is a key's value or its tombstone.
type row struct {
	key, value []byte
	group      int // the length of its group
	deleted    bool
}

// An iterator goes through the rows of a memtable or a run. Each move returns the
// row, which is valid until the next move, or nil at the end.
type iterator interface {
	// seek goes to the first row from key on or, in reverse, to the last one before key.
	// A nil key in reverse is after all the rows.
	seek(key []byte, reverse bool) (*row, error)
	step(reverse bool) (*row, error)
}

// A merger reads several sources as one.
type merger struct {
	sources []source  // newest first
	heads   []*source // those with rows left, in the order of their next
	reverse bool
}

type source struct {
	iterator           // nil if only dropped matters
	dropped  prefixSet // hides the rows of older sources
	age      int
	shadowed bool // a newer source has dropped prefixes
	row      *row
}

// add appends a source that is older than the others.
func (m *merger) add(it iterator, dropped prefixSet) {
	if it == nil && len(dropped) == 0 {
		return
	}
	s := source{iterator: it, dropped: dropped, age: len(m.sources)}
	if s.age > 0 {
		newer := &m.sources[s.age-1]
		s.shadowed = newer.shadowed || len(newer.dropped) > 0
	}
	m.sources = append(m.sources, s)
}

func (m *merger) reset() {
	clear(m.sources)
	m.sources = m.sources[:0]
}

// each visits the newest row of each key in [from, to), tombstones too, until visit returns false.
func (m *merger) each(from, to []byte, reverse bool, visit func(*row) bool) error {
	m.heads, m.reverse = m.heads[:0], reverse
	start := from
	if reverse {
		start = to
	}
	for i := range m.sources {
		if s := &m.sources[i]; s.iterator != nil {
			m.heads = slices.Insert(m.heads, 0, s)
			r, err := s.seek(start, reverse)
			if err := m.moved(0, r, err); err != nil {
				return err
			}
		}
	}
	for len(m.heads) > 0 {
		r := m.heads[0].row
		if reverse && bytes.Compare(r.key, from) < 0 || !reverse && to != nil && bytes.Compare(r.key, to) >= 0 || !visit(r) {
			return nil
		}
		for len(m.heads) > 1 && bytes.Equal(m.heads[1].row.key, r.key) {
			if err := m.advance(1); err != nil {
				return err
			}
		}
		if err := m.advance(0); err != nil {
			return err
		}
	}
	return nil
}

func (m *merger) advance(i int) error {
	r, err := m.heads[i].step(m.reverse)
	return m.moved(i, r, err)
}

// moved puts head i, which has come to r, back in order.
func (m *merger) moved(i int, r *row, err error) error {
	s := m.heads[i]
	if r != nil && s.shadowed {
		r, err = m.skipDropped(s, r)
	}
	if s.row = r; r == nil {
		m.heads = slices.Delete(m.heads, i, i+1)
		return err
	}
	for ; i+1 < len(m.heads) && m.before(m.heads[i+1], s); i++ {
		m.heads[i] = m.heads[i+1]
	}
	m.heads[i] = s
	return nil
}

func (m *merger) before(a, b *source) bool {
	if c := bytes.Compare(a.row.key, b.row.key); c != 0 {
		return c < 0 != m.reverse
	}
	return a.age < b.age
}

// skipDropped returns the first row of s, from r on, that no newer source has dropped.
func (m *merger) skipDropped(s *source, r *row) (_ *row, err error) {
	for newer := 0; newer < s.age && r != nil; {
		prefix, ok := m.sources[newer].dropped.covering(r.key)
		if !ok {
			newer++
			continue
		}
		past := prefix
		if !m.reverse {
			past = successor(prefix)
		}
		if len(past) == 0 {
			return nil, nil
		}
		r, err = s.seek(past, m.reverse)
		newer = 0
	}
	return r, err
}
