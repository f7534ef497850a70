// Package connector is the contract between a runtime and its inputs and outputs.
// A [Source] is a replayable input, and a [Sink] an output that commits in two
// phases. Either can do more by having the methods of a further interface here.
// Package millracetest has suites that check an implementation.
package connector

import (
	"context"
	"errors"
	"time"
)

// ErrInputChanged marks an input that no longer matches what the job has
// already read from it.
var ErrInputChanged = errors.New("the input has changed")

// A Source is a replayable input, divided into partitions. Each partition is
// read in order and has its own watermark.
type Source[T any] interface {
	// Partitions names the partitions. Positions are saved under these names,
	// so a name must mean the same data in every run.
	Partitions(ctx context.Context) ([]string, error)

	// Open reads a partition from a position that one of its Readers gave, or
	// from the start if position is empty. If the rows before the position are
	// no longer the same, the error wraps [ErrInputChanged].
	//
	// If there are more than 128 partitions, only some are open at once: a run may
	// close a Reader that has rows left, and open the partition again later.
	Open(ctx context.Context, partition, position string) (Reader[T], error)
}

// A Reader reads one partition of a [Source]. One goroutine at a time uses it.
type Reader[T any] interface {
	// Read overwrites the first n elements of rows. It returns [io.EOF], with
	// or without rows, at the end of a bounded partition. Any other error stops
	// the job; a row that cannot be decoded belongs in [Row.Err] instead.
	//
	// Read may block until ctx ends. A live partition that has nothing left
	// must first return 0, nil once: until then the runtime assumes a backlog,
	// and joins that take their inputs in time order wait for it.
	Read(ctx context.Context, rows []Row[T]) (n int, err error)

	// Position returns the place after the last row that Read returned. It is
	// called once for each Read and must be valid UTF-8. It may move on after a
	// Read that returned no rows, and is then saved like any other.
	Position() string

	Close() error
}

// A Bookmarker is a [Reader] that can give the position within a Read. A
// checkpoint that falls inside one otherwise saves the position before it and a
// number of rows to skip, which is right only if the same rows come again in the
// same order.
type Bookmarker interface {
	// Bookmark is called after each Read, in place of Position. Its result gives
	// the position after that many of the Read's rows, and is called later, if
	// at all, from another goroutine.
	Bookmark() func(rows int) string
}

// A Row is one record of a [Source]. The runtime keeps Value, so a Reader must
// not reuse memory that it points to.
type Row[T any] struct {
	Value T

	// Offset places the row in its partition, for errors and for the positions
	// of queries: a line number in a file.
	Offset int64

	// Raw is the row as it was written, for dead letters. It is optional.
	Raw string

	// Err says why the row could not be decoded, and how to correct it. Such a row
	// goes to the topology's failure policy.
	Err error
}

// A Locator is a [Source] that words the place of a row for error messages,
// such as "data/orders.csv, line 12". Its own errors should name their place too.
// Embedding a Source in a struct hides this method; local.WrapSource does not.
type Locator interface {
	Locate(partition string, offset int64) string
}

// A Starter is a [Source] that a new job need not read from its start.
type Starter interface {
	// StartPositions gives positions by partition. It is called only while the job
	// has saved nothing of this source, and before Partitions. Its result is committed
	// before any row is read. A partition that it leaves out, or that appears later, is
	// read from its start.
	StartPositions(ctx context.Context) (map[string]string, error)
}

// A Discoverer is a [Source] whose partitions may appear while the job runs. A job
// does not finish while it has one, even if all the partitions so far have ended.
//
// Partitions is then called while the Readers go on, and may return none. A partition
// that it leaves out is forgotten once its end is committed, so list it until then, and
// never again after leaving it out. One that is left out before its end is still
// opened and read: fail with [ErrInputChanged] if rows have gone with it.
type Discoverer interface {
	// DiscoverEvery is the time between calls of Partitions, which also follows the end
	// of each partition. Zero means that no more can appear after the next call.
	DiscoverEvery() time.Duration
}

// An Acknowledger is a [Source] that is told what the job has committed, so that it
// can release a log or commit a group's offsets.
type Acknowledger interface {
	// Acknowledge says that these positions, by partition, are durable. It follows
	// each commit that moves any, the last of a run included, and comes before their
	// Readers are closed, unless there are more than 128. A crash may lose a call, and
	// a new run repeats the last. The Readers go on meanwhile, but commits do not, so it
	// should not wait for a server that is away. An error is only logged.
	//
	// A job may still ask for an earlier position, from a savepoint or an older
	// checkpoint. If that has been released, Open or Read fails with [ErrInputChanged].
	Acknowledge(ctx context.Context, positions map[string]string) error
}

// A Lagger is a [Reader] that knows how far behind it is.
type Lagger interface {
	// Lag returns about how many rows follow those that Read has returned, or false
	// if that is not known. It is called from any goroutine, and must not block.
	Lag() (rows int64, known bool)
}
