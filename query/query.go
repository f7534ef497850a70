// Package query reads the stores of a running application, from inside it or
// over HTTP.
//
// A reader such as [KeyValue] or [Versioned] is made from a store's declaration
// and an [App]: that of either runtime, or a [Client] in another program. It
// finds each key's partition wherever that is, and stays valid through restarts
// and rebalances. An answer is right, or marked as stale if that was allowed, or
// an error: never a false absence or a silently partial scan.
//
// [Listen] and [NewServer] serve every named store as JSON, beside the status,
// the metrics and the console. Instances reach each other through them.
package query

import (
	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/query/internal/wire"
)

// An App is the application that a reader's queries go to: a *local.App, a
// *kafka.App, or the [*Client] of one that runs elsewhere. Another type can be one
// only by embedding one of those.
type App interface{ job.App }

type access = job.Access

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

var (
	// ErrUnavailable marks a query that may succeed if it is made again: a
	// partition is moving or restoring, the time ran out, or the server is busy.
	ErrUnavailable = wire.ErrUnavailable

	// ErrOutsideHistory marks an as-of query for a time that the store no longer
	// knows of, so that it cannot tell whether there was a value.
	ErrOutsideHistory = wire.ErrOutsideHistory

	// ErrUnknownStore marks a name that the topology has not given to a store.
	ErrUnknownStore = wire.ErrUnknownStore

	// ErrInvalid marks a query that is malformed, or does not fit its store.
	ErrInvalid = wire.ErrInvalid

	// ErrDenied marks a query that the server has refused to its client.
	ErrDenied = wire.ErrDenied

	// ErrSlow ends a watch whose reader has fallen too far behind.
	ErrSlow = wire.ErrSlow
)
