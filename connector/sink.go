package connector

import (
	"context"
	"errors"
)

// ErrBadRow marks an error of [Writer.Write] that concerns one row alone.
var ErrBadRow = errors.New("the row cannot be written")

// A Sink is an output that commits in two phases, so that each row appears
// exactly once. Writers stage rows and prepare them for a checkpoint; once the
// checkpoint is durable, the Sink commits them.
//
// A job id names one run of a job, so that a run that has been replaced but is
// still alive cannot touch its successor's rows. It is fit for a file name, and
// later runs have ids that sort later. On Kafka, each task has an id of its own for
// as long as one instance owns it, and commits apart from the other tasks.
type Sink[T any] interface {
	// Open returns the Writer for one task of a job. Tasks are numbered from
	// zero, and their Writers run at the same time. Before it takes a job over,
	// a run opens and closes one Writer under an id of its own, to see that it can.
	Open(ctx context.Context, job string, task int) (Writer[T], error)

	// Commit makes prepared rows visible, while the Writers go on. After a
	// restart it is called again for the last checkpoint, before any Open, so it
	// must accept receipts that it has already committed. That must change nothing,
	// even if later ones have been committed since, or if a run that has been
	// replaced commits the same ones at the same time.
	Commit(ctx context.Context, receipts []string) error

	// Discard removes whatever the job has staged or prepared but not committed.
	// It is called at the start of each run, after Commit and before any Write,
	// with the ids of the earlier runs and then its own.
	Discard(ctx context.Context, job string) error
}

// A Writer stages the rows of one task for a [Sink]. One goroutine uses it.
type Writer[T any] interface {
	// Write stages rows and returns how many it took. It must not keep the
	// slice. An error that wraps [ErrBadRow] sends rows[n] to the topology's
	// failure policy; any other error stops the job.
	Write(ctx context.Context, rows []T) (n int, err error)

	// Prepare makes the rows staged since the last call durable but not
	// visible. The receipt, valid UTF-8, is saved in the checkpoint and passed
	// to [Sink.Commit]. It is empty if there is nothing to commit. Checkpoint
	// numbers rise over the life of a job.
	Prepare(ctx context.Context, checkpoint int64) (receipt string, err error)

	// Close releases the Writer. It may drop staged rows, never prepared ones.
	Close() error
}

// A Flusher is a [Writer] that keeps prepared rows back over several checkpoints, as
// to fill a file. Each receipt must then cover all that it still keeps back, and its
// Sink must be a [Recoverer]. While its last receipt is not empty, Prepare is called
// from time to time even if it has been given no rows.
type Flusher interface {
	// Flush says that the next Prepare must keep nothing back, because it is the
	// Writer's last or is for a savepoint.
	Flush(ctx context.Context) error
}

// A Recoverer is a [Sink] that treats receipts differently once their Writers are gone.
type Recoverer interface {
	// Recover is called in place of Commit after a restart or a takeover. It makes
	// visible all the rows that the receipts cover, and may be repeated as Commit is.
	Recover(ctx context.Context, receipts []string) error
}
