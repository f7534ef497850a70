package query

import (
	"time"

	"github.com/millrace-streams/millrace"
)

// A Result is what a store has for one key.
type Result[V any] struct {
	Value millrace.Optional[V]

	// Time is the event time of the value. Keyed state has none.
	Time time.Time

	Stamp
}

// A Row is one step of a scan. Its Stamp is that of its page.
type Row[K comparable, V any] struct {
	Key   K
	Value V

	// Time is the event time of the value. Windows and keyed state have none.
	Time time.Time

	Partition int
	Stamp
}

// A Change is a write to a store. An absent Value is a delete.
type Change[K comparable, V any] struct {
	Key   K
	Value millrace.Optional[V]
	Time  time.Time // as in a Row
}

// A Stamp describes the state that an answer came from.
type Stamp struct {
	// Position is how far that state had read each input partition. Pass it
	// as [Options.AtLeast], and no later answer comes from an earlier state.
	Position []millrace.Position `json:"position"`

	// Watermark is that of the store's operator: the lowest, over several partitions.
	Watermark millrace.Instant `json:"watermark"`

	// Stale marks an answer from a standby or a restoring task. Lag is then how many
	// changelog records it is known to be behind.
	Stale bool  `json:"stale"`
	Lag   int64 `json:"lag,omitzero"`

	// HistoryFrom is the time from which a versioned store still has every version.
	// It is zero while nothing has expired.
	HistoryFrom time.Time `json:"historyFrom,omitzero"`
}
