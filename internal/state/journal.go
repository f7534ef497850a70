package state

import "slices"

// A Journal is told of every row that changes, and of nothing else: not of rows
// that are only renewed, and of a dropped segment row by row. So its last word
// on each key is the whole state, as a compacted changelog needs.
type Journal interface {
	Set(key, value []byte) error
	Delete(key []byte) error
}

// SetJournal sends the changes from now on to j.
func (s *Set) SetJournal(j Journal) { s.journal = j }

// Commit writes every changed row to the backend and the Journal.
func (s *Set) Commit() {
	s.raise()
	for _, st := range s.stores {
		st.flush()
	}
}

// Replayed says that so many rows have been written to the backend and the Loader
// alike, so that the next [Set.Flush] renews its share for them.
func (s *Set) Replayed(rows int) { s.writes += rows }

// journalDrop deletes from the Journal the rows of a Map that is being dropped.
func (m *Map) journalDrop() {
	journal := m.set.journal
	if journal == nil || !m.written {
		return
	}
	if !m.partial {
		for i := range m.table.len {
			if m.table.header(i).stored {
				m.check(journal.Delete(m.keyOf(&m.order, ByKey(m.table.Key(i)))))
			}
		}
		return
	}
	var err error
	m.check(m.set.disk.Scan(nil, slices.Clip(m.prefix), Successor(m.prefix), false, func(key, _ []byte) bool {
		err = journal.Delete(key)
		return err == nil
	}))
	m.check(err)
}
