package file

import (
	"context"
	"errors"
	"reflect"
	"unsafe"

	"github.com/millrace-streams/millrace/connector"
	"github.com/millrace-streams/millrace/file/internal/bounded"
	"github.com/millrace-streams/millrace/file/internal/csv"
	"github.com/millrace-streams/millrace/file/internal/jsonl"
	"github.com/millrace-streams/millrace/file/internal/scan"
	"github.com/millrace-streams/millrace/file/internal/tail"
)

// CSV reads the files that match a path or a glob, gzipped or not. Each file is
// a partition, and starts with a header.
//
// T is a struct. A field takes the column named by its `csv:"name"` tag, or else
// by its own name, ignoring case, spaces, hyphens and underscores; `csv:"-"`
// leaves it out. Other columns are ignored. A field is a string, bool, number,
// [time.Time], [time.Duration] or [encoding.TextUnmarshaler], or a
// millrace.Optional of one, which is absent where the cell is empty. The fields
// of an embedded struct count as T's own.
func CSV[T any](pattern string, options ...Options) connector.Source[T] {
	o, err := oneOptions(options)
	return newSource[T](pattern, csv.Format(reflect.TypeFor[T](), o.csv()), o, err)
}

// JSONLines reads the files that match a path or a glob, gzipped or not. Each
// file is a partition, and each line is one T, mapped as by encoding/json. A
// file may instead hold an array of them, or indented objects. Names, times and
// quoted numbers may be spelled in any way that [CSV] takes.
//
// A field that is missing or null makes a bad row, not a zero value, unless it
// is a millrace.Optional, pointer, slice, map or interface, is tagged omitempty
// or omitzero, or has a type that writes its zero value as null.
func JSONLines[T any](pattern string, options ...Options) connector.Source[T] {
	o, err := oneOptions(options)
	return newSource[T](pattern, jsonl.Format(reflect.TypeFor[T](), o.cells()), o, err)
}

func newSource[T any](pattern string, f scan.Format, o Options, optionsErr error) connector.Source[T] {
	f.Encoding, f.Err = o.Encoding, errors.Join(optionsErr, f.Err)
	if o.Follow {
		return followedSource[T]{&tail.Source{Pattern: pattern, Format: f, WholeFiles: o.WholeFiles}}
	}
	return source[T]{&bounded.Source{Pattern: pattern, Format: f}}
}

type source[T any] struct{ *bounded.Source }

func (s source[T]) Open(ctx context.Context, partition, position string) (connector.Reader[T], error) {
	r, err := s.Source.Open(ctx, partition, position)
	if err != nil {
		return nil, err
	}
	return &typedReader[T]{untypedReader: r}, nil
}

type followedSource[T any] struct{ *tail.Source }

func (s followedSource[T]) Open(ctx context.Context, _, position string) (connector.Reader[T], error) {
	r, err := s.Source.Open(ctx, position)
	if err != nil {
		return nil, err
	}
	return &followedReader[T]{typedReader[T]{untypedReader: r}, r}, nil
}

type followedReader[T any] struct {
	typedReader[T]
	connector.Bookmarker
}

type untypedReader interface {
	Read(ctx context.Context, rows scan.Batch) (int, error)
	Position() string
	Close() error
}

type typedReader[T any] struct {
	untypedReader
	rows batch[T] // during a Read; as a field, it costs no allocation
}

func (r *typedReader[T]) Read(ctx context.Context, rows []connector.Row[T]) (int, error) {
	r.rows = rows
	n, err := r.untypedReader.Read(ctx, &r.rows)
	r.rows = nil
	return n, err
}

type batch[T any] []connector.Row[T]

func (b *batch[T]) Len() int              { return len(*b) }
func (b *batch[T]) Fail(i int, err error) { (*b)[i].Err = err }

func (b *batch[T]) Set(i int, offset int64, raw string) unsafe.Pointer {
	row := &(*b)[i]
	*row = connector.Row[T]{Offset: offset, Raw: raw}
	return unsafe.Pointer(&row.Value)
}
