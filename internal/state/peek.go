package state

import "cmp"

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
	defer func() { s.peeking = false }()
	s.fault = func() (fault error) {
		defer Recover(&fault)
		err = Try(read)
		return nil
	}()
	return cmp.Or(s.fault, err)
}

func (s *Set) raise() {
	if s.fault != nil {
		panic(Fault{s.fault})
	}
}
