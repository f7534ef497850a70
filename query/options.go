package query

import "github.com/millrace-streams/millrace"

// Options say what a reader's queries may be answered from. The zero Options ask
// for the latest state of the whole application, which a crash may yet undo.
type Options struct {
	// Committed answers only with what a commit or checkpoint has made durable,
	// and waits for the next one if there are changes since the last.
	Committed bool `json:"committed,omitzero"`

	// Stale lets a standby or a restoring task answer if the active one cannot,
	// or is silent for a tenth of [Config.Timeout]. The [Stamp] then says so. With
	// AtLeast it has no effect, since only the active task can wait for input.
	Stale bool `json:"stale,omitzero"`

	// AtLeast waits until all input before these positions has had its effect,
	// through any shuffles and record caches. It is for reading one's own writes.
	AtLeast []millrace.Position `json:"atLeast,omitzero"`

	// Local keeps scans, counts and watches of many keys to the partitions that
	// are active on the instance that is asked.
	Local bool `json:"local,omitzero"`
}
