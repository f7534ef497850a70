package local

import (
	"context"
	"sync"
)

// FuncSink returns a Sink that calls write with each row as soon as it is made,
// one call at a time. An error that wraps [ErrBadRow] sends the row to the
// topology's failure policy; any other stops the job.
//
// A call cannot be taken back, so this is at least once: after a crash or a
// failure, the rows since the last checkpoint come again.
func FuncSink[T any](write func(ctx context.Context, row T) error) Sink[T] {
	if write == nil {
		return nil // which New reports
	}
	return &funcSink[T]{write: write}
}

// A funcSink stages nothing, and so is the Writer of all its tasks.
type funcSink[T any] struct {
	mu    sync.Mutex
	write func(context.Context, T) error
}

func (s *funcSink[T]) Write(ctx context.Context, rows []T) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, row := range rows {
		if err := s.write(ctx, row); err != nil {
			return i, err
		}
	}
	return len(rows), nil
}

func (s *funcSink[T]) Open(context.Context, string, int) (Writer[T], error) { return s, nil }
func (*funcSink[T]) Prepare(context.Context, int64) (string, error)         { return "", nil }
func (*funcSink[T]) Commit(context.Context, []string) error                 { return nil }
func (*funcSink[T]) Discard(context.Context, string) error                  { return nil }
func (*funcSink[T]) Close() error                                           { return nil }
