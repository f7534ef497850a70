package commit

import "time"

// Work is what a task has done since its last commit.
type Work struct {
	Ran   bool
	Dirty bool // more than the wall clock has moved it
}

// Uncommitted reports whether the task takes part in the next commit.
func (w Work) Uncommitted() bool { return w.Ran || w.Dirty }

// Merge returns the work of two tasks.
func (w Work) Merge(other Work) Work {
	return Work{w.Ran || other.Ran, w.Dirty || other.Dirty}
}

// lazyEvery keeps an application with no input from writing at every tick of its clocks.
const lazyEvery = time.Second

// A Schedule says when the next commit is due.
type Schedule struct {
	every    time.Duration
	earliest time.Time
	lazy     time.Time // for tasks that only the wall clock has moved
}

// Earliest returns the time before which no commit is due.
func (s *Schedule) Earliest() time.Time { return s.earliest }

// Due returns when the work of all tasks has to be committed, and false if there is none.
func (s *Schedule) Due(w Work) (time.Time, bool) {
	if w.Dirty {
		return s.earliest, true
	}
	return s.lazy, w.Ran
}

// committed leaves time for processing, however slow the brokers are.
func (s *Schedule) committed(began, ended time.Time) {
	took := ended.Sub(began)
	s.earliest = began.Add(max(s.every, took+min(took, s.every)))
	s.lazy = began.Add(max(s.every, lazyEvery))
}

// Prolong follows a commit that has gone on after its transaction, and leaves time for processing too.
func (s *Schedule) Prolong(ended time.Time, took time.Duration) {
	if at := ended.Add(min(took, s.every)); at.After(s.earliest) {
		s.earliest = at
	}
}
