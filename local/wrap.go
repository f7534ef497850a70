package local

import "context"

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
