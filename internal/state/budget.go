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
