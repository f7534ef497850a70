package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"time"

	"github.com/millrace-streams/millrace/connector"
	"github.com/millrace-streams/millrace/local/internal/source"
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
// their values, but must return as many as it got.
//
// Unlike a struct that embeds a Source, the result keeps what from can do beyond
// that interface, as a [Locator] or an [Inbox] or with a [Bookmarker].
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

func (s wrappedSource[T]) wrapped() any { return s.Source }

// unwrap returns the Source beneath any calls of [WrapSource].
func unwrap(source any) any {
	if w, ok := source.(interface{ wrapped() any }); ok {
		return unwrap(w.wrapped())
	}
	return source
}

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

type markedReader[T any] struct {
	wrappedReader[T]
	Bookmarker
}

// Values reads a source from its start with no job, one partition after another,
// as to look at the files that a sink has written. The loop may go on after the
// error of a row that cannot be decoded; any other error comes last. A live
// partition is read until ctx ends.
func Values[T any](ctx context.Context, from Source[T]) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		partitions, err := from.Partitions(ctx)
		for more := true; more && err == nil && len(partitions) > 0; partitions = partitions[1:] {
			more, err = yieldPartition(ctx, from, partitions[0], yield)
		}
		if err != nil {
			var none T
			yield(none, err)
		}
	}
}

func yieldPartition[T any](ctx context.Context, from Source[T], partition string, yield func(T, error) bool) (more bool, _ error) {
	reader, err := from.Open(ctx, partition, "")
	if err != nil {
		return false, err
	}
	defer func() { _ = reader.Close() }() // It was only read.
	for rows := make([]Row[T], 256); ctx.Err() == nil; clear(rows) {
		n, err := reader.Read(ctx, rows)
		for _, row := range rows[:n] {
			if row.Err != nil {
				row.Err = fmt.Errorf("%s: %w", locate(from, partition, row.Offset), row.Err)
			}
			if !yield(row.Value, row.Err) {
				return false, nil
			}
		}
		switch {
		case errors.Is(err, io.EOF):
			return true, nil
		case err != nil:
			return false, err
		case n == 0:
			time.Sleep(source.PollEvery)
		}
	}
	return false, ctx.Err()
}

func locate(from any, partition string, offset int64) string {
	if l, ok := unwrap(from).(Locator); ok {
		return l.Locate(partition, offset)
	}
	return fmt.Sprintf("partition %s, offset %d", partition, offset)
}
