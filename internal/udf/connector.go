package udf

import (
	"context"
	"reflect"
	"unsafe"

	"github.com/millrace-streams/millrace/connector"
	"github.com/millrace-streams/millrace/internal/types"
)

// A Source is a [connector.Source] without its type.
type Source struct {
	// Row is its [connector.Row].
	Row reflect.Type

	Partitions func(ctx context.Context) ([]string, error)
	Open       func(ctx context.Context, partition, position string) (*Reader, error)
}

// A Reader is a [connector.Reader] without its type.
type Reader struct {
	Cursor

	// Read takes the first of n rows.
	Read func(ctx context.Context, rows types.Ptr, n int) (int, error)
}

// A Cursor is the user's Reader, which may have further methods.
type Cursor interface {
	Position() string
	Close() error
}

// OfSource wraps s.
func OfSource[T any](s connector.Source[T]) Source {
	return Source{reflect.TypeOf((*connector.Row[T])(nil)).Elem(), s.Partitions, func(ctx context.Context, partition, position string) (*Reader, error) {
		r, err := s.Open(ctx, partition, position)
		return &Reader{r, func(ctx context.Context, rows types.Ptr, n int) (int, error) {
			return r.Read(ctx, unsafe.Slice((*connector.Row[T])(rows), n))
		}}, err
	}}
}

// A Sink is a [connector.Sink] without its type.
type Sink struct {
	Committer
	Row  *types.Type
	Open func(ctx context.Context, job string, task int) (*Writer, error)
}

// A Committer is the methods of a [connector.Sink] that need no type.
type Committer interface {
	Commit(ctx context.Context, receipts []string) error
	Discard(ctx context.Context, job string) error
}

// A Writer is a [connector.Writer] without its type.
type Writer struct {
	Preparer

	// Write takes the first of n rows.
	Write func(ctx context.Context, rows types.Ptr, n int) (int, error)
}

// A Preparer is the methods of a [connector.Writer] that need no type.
type Preparer interface {
	Prepare(ctx context.Context, checkpoint int64) (receipt string, err error)
	Close() error
}

// OfSink wraps s.
func OfSink[T any](s connector.Sink[T]) Sink {
	return Sink{s, types.Of[T](), func(ctx context.Context, job string, task int) (*Writer, error) {
		w, err := s.Open(ctx, job, task)
		return &Writer{w, func(ctx context.Context, rows types.Ptr, n int) (int, error) {
			return w.Write(ctx, unsafe.Slice((*T)(rows), n))
		}}, err
	}}
}
