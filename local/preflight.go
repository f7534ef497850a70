package local

import (
	"context"
	"errors"
	"io"
)

func (s boundSource[K, V, T]) try(ctx context.Context, partition, position string) error {
	if s.inbox() != nil {
		return nil // It is this process's own, and opening it lets senders in.
	}
	reader, err := s.Open(ctx, partition, position)
	if err != nil {
		return err
	}
	// Followed files are opened only by a Read, which moves no saved position.
	if _, exact := reader.(Bookmarker); exact {
		if _, err = reader.Read(ctx, make([]Row[T], 1)); errors.Is(err, io.EOF) {
			err = nil
		}
	}
	return errors.Join(err, reader.Close())
}

func (s boundSink[K, V, T]) try(ctx context.Context, job string) (io.Closer, error) {
	return s.Open(ctx, job, 0)
}
