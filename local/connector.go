package local

import (
	"context"

	"github.com/millrace-streams/millrace/connector"
)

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

// WrapSource returns a Source whose every Read is made by read, which calls
// r.Read once, or fails. It may ask for fewer rows, wait, count them, or change
// their values, but must return as many as it got, and with r.Read's error if it
// has none of its own.
//
// Unlike a struct that embeds a Source, the result keeps what from can do beyond
// that interface: as an [Inbox], or with any other interface of package connector.
func WrapSource[T any](from Source[T], read func(ctx context.Context, r Reader[T], rows []Row[T]) (int, error)) Source[T] {
	if from == nil || read == nil {
		return nil // which New reports
	}
	return wrappedSource[T]{from, read}
}

type wrappedSource[T any] struct {
	Source[T]
	read func(context.Context, Reader[T], []Row[T]) (int, error)
}

// Wrapped lets a runtime find the further methods of the source.
func (s wrappedSource[T]) Wrapped() any { return s.Source }

func (s wrappedSource[T]) Open(ctx context.Context, partition, position string) (Reader[T], error) {
	inner, err := s.Source.Open(ctx, partition, position)
	if err != nil {
		return nil, err
	}
	r := wrappedReader[T]{inner, s.read}
	if marker, ok := inner.(Bookmarker); ok {
		return markedReader[T]{r, marker}, nil
	}
	return r, nil
}

type wrappedReader[T any] struct {
	Reader[T]
	read func(context.Context, Reader[T], []Row[T]) (int, error)
}

func (r wrappedReader[T]) Read(ctx context.Context, rows []Row[T]) (int, error) {
	return r.read(ctx, r.Reader, rows)
}

// Wrapped lets a runtime find the further methods of the Reader.
func (r wrappedReader[T]) Wrapped() any { return r.Reader }

type markedReader[T any] struct {
	wrappedReader[T]
	Bookmarker
}
