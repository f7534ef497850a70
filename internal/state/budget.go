package state

import "sync/atomic"

// A Budget bounds the working sets of several tasks together. A task may have
// more than its even share for as long as the others leave the room. It is safe
// for concurrent use.
type Budget struct {
	bytes int64
	used  atomic.Int64
}

// NewBudget returns a Budget of so many bytes.
func NewBudget(bytes int64) *Budget { return &Budget{bytes: bytes} }

// ShareBudget lets the Set borrow from b beyond the bytes given to [Set.Attach].
func (s *Set) ShareBudget(b *Budget) { s.shared = b }

// Charge counts against the budget so many more bytes, or fewer, of records that an
// operator buffers outside its stores. It reports whether the buffers have outgrown
// their share, which leaves room for the rows that they must then be moved to.
func (s *Set) Charge(bytes int64) (full bool) {
	s.charged += bytes
	return s.bounded() && s.charged > s.budget/6
}

// limit records the size of the working set, and returns how large it may be.
func (s *Set) limit(bytes int64) int64 {
	if s.shared == nil {
		return s.budget
	}
	others := s.shared.used.Add(bytes-s.reported) - bytes
	s.reported = bytes
	return max(s.budget, s.shared.bytes-others)
}

// ReleaseBudget gives back what a Set that will not be used again has of its Budget.
func (s *Set) ReleaseBudget() { s.limit(0) }

// EnforceBudget tidies the stores and keeps the working set within its budget. It
// invalidates every [Ref] and [Sorted], but spares a [Map] that a loop is visiting.
func (s *Set) EnforceBudget() {
	s.raise()
	_, bytes := s.size()
	if !s.bounded() {
		return
	}
	s.enforcingBudget = true
	defer func() { s.enforcingBudget = false }()
	limit := s.limit(bytes)
	s.admission.adjust(bytes, limit)
	switch {
	case s.Spilling():
		s.spillSome()
	case s.disk != nil:
		s.admission.bytes = s.evict(bytes, limit)
		s.writeBehind()
	case bytes > limit:
		s.beginSpill()
		s.spillSome()
	}
}

// bounded reports whether the working set has a budget to keep.
func (s *Set) bounded() bool { return s.disk != nil || s.spill.Spiller != nil }

// evict frees a little more than it must, so that it need not run after each batch.
func (s *Set) evict(bytes, limit int64) (left int64) {
	const rounds, mostSlack = 4, 1 << 20
	target := limit - min(limit/16, mostSlack)
	// A store frees only about its share, and none of its rows that are pinned.
	for round := 0; round < rounds && bytes > limit; round++ {
		for _, st := range s.stores {
			st.evict(1 - float64(target)/float64(bytes))
		}
		_, bytes = s.size()
		s.limit(bytes)
	}
	return bytes
}

// writeBehindRows is few enough to be written back in a few milliseconds.
const writeBehindRows = 2048

// writeBehind writes changes back early while most are to rows that were not in the
// working set. Those are unlikely to change again soon, and left for the
// checkpoint they would stop the task for all of them at once.
func (s *Set) writeBehind() {
	if s.coldRows >= writeBehindRows && 2*s.coldRows >= s.changed() {
		s.coldRows = 0
		s.Commit()
	}
}
