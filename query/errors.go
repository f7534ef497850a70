package query

import "github.com/millrace-streams/millrace/query/internal/wire"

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
