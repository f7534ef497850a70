// Package generated runs a topology in the embedded runtime, from generated
// records to a digest of its output.
package generated

import (
	"context"
	"io"
	"strconv"

	"github.com/millrace-streams/millrace/local"
)

// A Source has two partitions, which take its records in turn.
type Source[T any] struct {
	Records int64

	// Make sets every field of the nth record.
	Make func(n int64, record *T)
}

const partitions = 2

// Partitions implements [local.Source].
func (Source[T]) Partitions(context.Context) ([]string, error) { return []string{"0", "1"}, nil }

// Open implements [local.Source]. A position is the number of the next record.
func (s Source[T]) Open(_ context.Context, partition, position string) (local.Reader[T], error) {
	if position == "" {
		position = partition
	}
	next, err := strconv.ParseInt(position, 10, 64)
	return &reader[T]{s, next}, err
}

type reader[T any] struct {
	Source[T]
	next int64
}

func (r *reader[T]) Read(_ context.Context, rows []local.Row[T]) (int, error) {
	n := r.next
	for i := range rows {
		if n >= r.Records {
			r.next = n
			return i, io.EOF
		}
		r.Make(n, &rows[i].Value)
		rows[i].Offset = n
		n += partitions
	}
	r.next = n
	return len(rows), nil
}

func (r *reader[T]) Position() string { return strconv.FormatInt(r.next, 10) }

func (*reader[T]) Close() error { return nil }
