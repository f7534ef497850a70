package file

import (
	"context"
	"errors"
	"unsafe"

	"github.com/millrace-streams/millrace/connector"
	"github.com/millrace-streams/millrace/file/internal/bounded"
	"github.com/millrace-streams/millrace/file/internal/csv"
	"github.com/millrace-streams/millrace/file/internal/jsonl"
	"github.com/millrace-streams/millrace/file/internal/scan"
	"github.com/millrace-streams/millrace/file/internal/tail"
	"github.com/millrace-streams/millrace/internal/types"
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
	return newSource[T](pattern, csvFormat, options)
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
	return newSource[T](pattern, jsonFormat, options)
}

type format int

const (
	csvFormat format = iota
	jsonFormat
)

// Go compiles generic code again in the user's package, with the methods that it embeds
// and those of all generic types that its fields lead to, such as a sync.Map's. So the
// generic types here only convert, and reach the rest through small interfaces.

func newSource[T any](pattern string, f format, options []Options) connector.Source[T] {
	var row connector.Row[T]
	return &source[T]{newFiles(pattern, f, options, &scan.RowLayout{
		Type:  types.Of[T](),
		Value: unsafe.Offsetof(row.Value), Offset: unsafe.Offsetof(row.Offset), Raw: unsafe.Offsetof(row.Raw), Err: unsafe.Offsetof(row.Err),
	})}
}

type source[T any] struct{ files }

func (s *source[T]) Open(ctx context.Context, partition, position string) (connector.Reader[T], error) {
	rows, err := s.open(ctx, partition, position)
	if err != nil {
		return nil, err
	}
	r := reader[T]{openFile{rows, s.layout}}
	if _, followed := rows.(connector.Bookmarker); followed {
		return &followedReader[T]{r}, nil
	}
	return &r, nil
}

type reader[T any] struct{ openFile }

func (r *reader[T]) Read(ctx context.Context, rows []connector.Row[T]) (int, error) {
	column := types.Column{Base: types.Ptr(unsafe.SliceData(rows)), Stride: unsafe.Sizeof(rows[0])}
	return r.rows.Read(ctx, scan.Batch{RowLayout: r.layout, Rows: column, Len: len(rows)})
}

type followedReader[T any] struct{ reader[T] }

func (r *followedReader[T]) Bookmark() func(rows int) string {
	return r.rows.(connector.Bookmarker).Bookmark()
}

// files is a source without its type.
type files struct {
	list interface {
		Partitions(context.Context) ([]string, error)
		connector.Locator
	}
	open   func(ctx context.Context, partition, position string) (batchReader, error)
	layout *scan.RowLayout
}

func newFiles(pattern string, kind format, options []Options, layout *scan.RowLayout) files {
	o, err := oneOptions(options)
	var f scan.Format
	if kind == csvFormat {
		f = csv.Format(layout.Type.Go, o.csv())
	} else {
		f = jsonl.Format(layout.Type.Go, o.cells())
	}
	f.Encoding, f.Err = o.Encoding, errors.Join(err, f.Err)
	if o.Follow {
		s := &tail.Source{Pattern: pattern, Format: f, WholeFiles: o.WholeFiles}
		return files{s, func(ctx context.Context, _, position string) (batchReader, error) { return s.Open(ctx, position) }, layout}
	}
	s := &bounded.Source{Pattern: pattern, Format: f}
	return files{s, func(ctx context.Context, partition, position string) (batchReader, error) {
		return s.Open(ctx, partition, position)
	}, layout}
}

// Bounded implements [runenv.Bounded].
func (f *files) Bounded() bool {
	_, ok := f.list.(*bounded.Source)
	return ok
}

func (f *files) Partitions(ctx context.Context) ([]string, error) { return f.list.Partitions(ctx) }
func (f *files) Locate(partition string, offset int64) string {
	return f.list.Locate(partition, offset)
}

type batchReader interface {
	Read(ctx context.Context, rows scan.Batch) (int, error)
	Position() string
	Close() error
}

// An openFile is a reader without its type.
type openFile struct {
	rows   batchReader
	layout *scan.RowLayout
}

func (f *openFile) Position() string { return f.rows.Position() }
func (f *openFile) Close() error     { return f.rows.Close() }
