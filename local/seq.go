package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"strconv"
)

// SliceSource returns a [SeqSource] of values, which must not be changed afterwards.
func SliceSource[T any](values []T) Source[T] {
	return SeqSource(func(yield func(T, error) bool) {
		for _, v := range values {
			if !yield(v, nil) {
				return
			}
		}
	})
}

// SeqSource returns a Source of one partition that has the values of seq, and
// ends with it. An error stops the job.
//
// Each run ranges over seq from its start and skips what has been read, so seq
// must give the same values every time. Only that it has become shorter or longer
// is noticed. It must not wait for values to come about: use an [Inbox] for those.
func SeqSource[T any](seq iter.Seq2[T, error]) Source[T] {
	if seq == nil {
		return nil // which New reports
	}
	return seqSource[T](seq)
}

type seqSource[T any] iter.Seq2[T, error]

func (seqSource[T]) Partitions(context.Context) ([]string, error) { return []string{"0"}, nil }

func (s seqSource[T]) Open(ctx context.Context, _, position string) (_ Reader[T], err error) {
	var skip int64
	if position != "" {
		if skip, err = strconv.ParseInt(position, 10, 64); err != nil {
			return nil, fmt.Errorf("%w: position %q is of another kind of source", ErrInputChanged, position)
		}
	}
	r := &seqReader[T]{}
	r.next, r.stop = iter.Pull2(iter.Seq2[T, error](s))
	for one := make([]Row[T], 1); r.read < skip && err == nil; {
		_, err = r.Read(ctx, one)
	}
	if errors.Is(err, io.EOF) {
		err = fmt.Errorf("%w: it has %d values, and %d have been read; restore them, or start with a new StateDir", ErrInputChanged, r.read, skip)
	}
	if err != nil {
		r.stop()
		return nil, err
	}
	return r, nil
}

type seqReader[T any] struct {
	next func() (T, error, bool)
	stop func()
	read int64
}

func (r *seqReader[T]) Read(ctx context.Context, rows []Row[T]) (int, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	for i := range rows {
		v, err, ok := r.next()
		switch {
		case !ok:
			return i, io.EOF
		case errors.Is(err, io.EOF): // would pass for the end, and finish the job
			return i, fmt.Errorf("value %d: %s: %w", r.read, err.Error(), io.ErrUnexpectedEOF)
		case err != nil:
			return i, fmt.Errorf("value %d: %w", r.read, err)
		}
		rows[i] = Row[T]{Value: v, Offset: r.read}
		r.read++
	}
	return len(rows), nil
}

func (r *seqReader[T]) Position() string { return strconv.FormatInt(r.read, 10) }

func (r *seqReader[T]) Close() error {
	r.stop()
	return nil
}
