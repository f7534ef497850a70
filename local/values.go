package local

import (
	"context"
	"fmt"
	"iter"
	"unsafe"

	"github.com/millrace-streams/millrace/internal/binding/source"
	"github.com/millrace-streams/millrace/internal/types"
	"github.com/millrace-streams/millrace/internal/udf"
)

// Values reads a source with no job, from where a new job would start, as to look at
// the files that a sink has written. It takes one partition after another, and goes on
// with those that are live until ctx ends. It acknowledges nothing.
//
// The loop may go on after the error of a row that cannot be decoded; any other error comes last.
func Values[T any](ctx context.Context, from Source[T]) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		s := source.New("", udf.OfSource(from), source.Unwrap(from))
		err := s.Scan(ctx, func(partition string, first types.Ptr, n int) bool {
			for _, row := range unsafe.Slice((*Row[T])(first), n) {
				if row.Err != nil {
					row.Err = locate(s, partition, row.Offset, row.Err)
				}
				if !yield(row.Value, row.Err) {
					return false
				}
			}
			return true
		})
		if err != nil {
			var none T
			yield(none, err)
		}
	}
}

func locate(from *source.Source, partition string, offset int64, err error) error {
	if locate := from.Origin(partition).Locate; locate != nil {
		return fmt.Errorf("%s: %w", locate(offset), err)
	}
	return fmt.Errorf("partition %s, offset %d: %w", partition, offset, err)
}
