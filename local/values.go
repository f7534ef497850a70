package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"time"

	"github.com/millrace-streams/millrace/local/internal/source"
)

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
