package main

import (
	"cmp"
	"context"
	"fmt"

	"golang.org/x/time/rate"

	"github.com/millrace-streams/millrace/local"
)

// limit slows a source to perSecond rows over all its partitions together.
// Zero is no limit.
func limit[T any](source local.Source[T], perSecond int) local.Source[T] {
	if perSecond == 0 {
		return source
	}
	// Rows come 10 ms' worth at a time, so none waits for a full batch.
	limiter := rate.NewLimiter(rate.Limit(perSecond), max(1, perSecond/100))
	return paced[T]{source, func(ctx context.Context, read func(most int) int) error {
		return limiter.WaitN(ctx, read(limiter.Burst()))
	}}
}

// A paced source has each of its reads made by pace, which chooses their size
// and may wait.
type paced[T any] struct {
	local.Source[T]
	pace func(ctx context.Context, read func(most int) int) error
}

func (s paced[T]) Open(ctx context.Context, partition, position string) (local.Reader[T], error) {
	reader, err := s.Source.Open(ctx, partition, position)
	if err != nil {
		return nil, err
	}
	return pacedReader[T]{reader, s}, nil
}

// Locate keeps the file and line in errors: embedding a Source hides its other methods.
func (s paced[T]) Locate(partition string, offset int64) string {
	if locator, ok := s.Source.(local.Locator); ok {
		return locator.Locate(partition, offset)
	}
	return fmt.Sprintf("%s, offset %d", partition, offset)
}

type pacedReader[T any] struct {
	local.Reader[T]
	source paced[T]
}

func (r pacedReader[T]) Read(ctx context.Context, rows []local.Row[T]) (n int, err error) {
	paceErr := r.source.pace(ctx, func(most int) int {
		n, err = r.Reader.Read(ctx, rows[:min(len(rows), most)])
		return n
	})
	return n, cmp.Or(paceErr, err)
}
