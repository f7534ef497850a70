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
	return limitedSource[T]{source, rate.NewLimiter(rate.Limit(perSecond), max(1, perSecond/100))}
}

type limitedSource[T any] struct {
	local.Source[T]
	limiter *rate.Limiter
}

func (s limitedSource[T]) Open(ctx context.Context, partition, position string) (local.Reader[T], error) {
	reader, err := s.Source.Open(ctx, partition, position)
	if err != nil {
		return nil, err
	}
	return limitedReader[T]{reader, s.limiter}, nil
}

// Locate keeps the file and line in errors: embedding a Source hides its other methods.
func (s limitedSource[T]) Locate(partition string, offset int64) string {
	if locator, ok := s.Source.(local.Locator); ok {
		return locator.Locate(partition, offset)
	}
	return fmt.Sprintf("%s, offset %d", partition, offset)
}

type limitedReader[T any] struct {
	local.Reader[T]
	limiter *rate.Limiter
}

func (r limitedReader[T]) Read(ctx context.Context, rows []local.Row[T]) (int, error) {
	n, err := r.Reader.Read(ctx, rows[:min(len(rows), r.limiter.Burst())])
	return n, cmp.Or(r.limiter.WaitN(ctx, n), err)
}
