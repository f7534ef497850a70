package local

import "github.com/millrace-streams/millrace/connector"

// The contract of sources and sinks, which package [connector] documents.
type (
	// A Source is a replayable input, divided into partitions.
	Source[T any] = connector.Source[T]
	// A Reader reads one partition of a [Source].
	Reader[T any] = connector.Reader[T]
	// A Row is one record of a [Source].
	Row[T any] = connector.Row[T]
	// A Bookmarker is a [Reader] that can give the position within a Read.
	Bookmarker = connector.Bookmarker
	// A Locator is a [Source] that words the place of a row for error messages.
	Locator = connector.Locator
	// A Sink is an output that commits in two phases.
	Sink[T any] = connector.Sink[T]
	// A Writer stages the rows of one task for a [Sink].
	Writer[T any] = connector.Writer[T]
)

var (
	// ErrInputChanged marks an input that no longer matches what the job has read from it.
	ErrInputChanged = connector.ErrInputChanged
	// ErrBadRow marks an error of a [Writer] that concerns one row alone.
	ErrBadRow = connector.ErrBadRow
)
