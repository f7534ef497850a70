package millrace

import (
	"errors"
	"time"

	"github.com/millrace-streams/millrace/internal/op/pattern"
	"github.com/millrace-streams/millrace/internal/task"
)

// A Match is the records that the steps of a [Pattern] have taken. It can be used only
// during the call that it is passed to, but the values that it returns can be kept.
// Asking for a step that the pattern does not have fails that call.
type Match[V any] struct{ view matchView }

type matchView struct {
	match *pattern.Match
	call  uint64
}

func (v matchView) get() *pattern.Match {
	if v.match == nil || v.match.Call != v.call {
		panic(errors.New("a Match was used after the call that it was passed to; keep its records instead"))
	}
	return v.match
}

// First returns a step's first record, if it has any.
func (m Match[V]) First(step string) Optional[V] {
	match := m.view.get()
	return optionalAt[V](match.First(match.Step(step)))
}

// Last returns a step's last record, if it has any.
func (m Match[V]) Last(step string) Optional[V] {
	match := m.view.get()
	return optionalAt[V](match.Last(match.Step(step)))
}

// All returns a step's records in order, in a new slice.
func (m Match[V]) All(step string) []V {
	match := m.view.get()
	found := match.All(match.Step(step))
	values := make([]V, len(found))
	for i, v := range found {
		values[i] = *(*V)(v)
	}
	return values
}

// Count returns how many records a step has.
func (m Match[V]) Count(step string) int {
	match := m.view.get()
	return match.Count(match.Step(step))
}

// Start returns the event time of the first record. In a condition that is asked about
// the first record of a match, Start and End are both that record's time.
func (m Match[V]) Start() time.Time { return task.UTC(m.view.get().Start()) }

// End returns the event time of the last record.
func (m Match[V]) End() time.Time { return task.UTC(m.view.get().End()) }
