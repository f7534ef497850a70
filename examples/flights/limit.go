package main

import (
	"cmp"
	"context"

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
	return paced(source, func(ctx context.Context, read func(most int) int) error {
		return limiter.WaitN(ctx, read(limiter.Burst()))
	})
}

// paced has each of a source's reads made by pace, which chooses their size and
// may wait.
func paced[T any](source local.Source[T], pace func(ctx context.Context, read func(most int) int) error) local.Source[T] {
	return local.WrapSource(source, func(ctx context.Context, r local.Reader[T], rows []local.Row[T]) (n int, err error) {
		paceErr := pace(ctx, func(most int) int {
			n, err = r.Read(ctx, rows[:min(len(rows), most)])
			return n
		})
		return n, cmp.Or(paceErr, err)
	})
}
