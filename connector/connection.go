package connector

import (
	"context"
	"errors"
)

// ErrBoundary is returned by [Reader.Read], with or without rows, at the place that
// [Connection.RequestBoundary] asked for. It is no failure: reading goes on after it.
var ErrBoundary = errors.New("the reader is at a boundary between transactions")

// A Transactional is a [Source] whose rows come in transactions, which no commit of
// the job may split. It is checkpointed only at the boundaries that its [Connection]
// gives, so its positions need to be right only there and before the first Read.
type Transactional interface {
	// Connection must return equal values, such as one pointer, for sources that share one.
	Connection() Connection
}

// A Connection is one ordered log that feeds one or more [Transactional] sources, as
// a replication slot feeds a topic for each table. All their partitions are open at
// once, in one process, and their positions are committed together. None may appear
// while the job runs.
//
// A Reader may be paused while the others are read. Those must then return 0, nil as
// usual if their next rows are behind its rows in the log.
type Connection interface {
	// Start is called when the Readers of all the sources that the job binds are open,
	// other than those that ended in an earlier run, and before any Read. It may return before it has reached its server, and ctx
	// lasts as long as those Readers do. Once they have all been closed, others may be
	// opened and Start called again. Readers that are opened only to check a position
	// are closed with no Start and no Read.
	Start(ctx context.Context) error

	// RequestBoundary asks for the next place between transactions. Each Reader that has
	// not ended returns [ErrBoundary] once, when it has returned all its rows before that
	// place and none after. It must not block, may be called from any goroutine, and is
	// not called before Start has returned, nor again until every Reader has answered.
	// A Read that is waiting for rows must answer too.
	RequestBoundary()
}
