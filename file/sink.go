package file

import (
	"context"
	"errors"
	"reflect"
	"unsafe"

	"github.com/millrace-streams/millrace/connector"
	"github.com/millrace-streams/millrace/file/internal/commit"
	"github.com/millrace-streams/millrace/file/internal/csv"
	"github.com/millrace-streams/millrace/file/internal/jsonl"
	"github.com/millrace-streams/millrace/internal/jsondecode"
	"github.com/millrace-streams/millrace/internal/types"
)

// CSVSink writes files named JOB-CHECKPOINT-TASK.csv to a directory, which it
// creates if need be. Each has a header, and appears whole when its checkpoint
// commits. T maps to columns as it does for [CSV], with [encoding.TextMarshaler]
// for other types.
//
// Text that a spreadsheet would run as a formula gets an apostrophe before it,
// unless [Options.RawText] is set.
func CSVSink[T any](dir string, options ...Options) connector.Sink[T] {
	return &sink[T]{csvDirectory(dir, (*T)(nil), options)}
}

// JSONLinesSink writes files named JOB-CHECKPOINT-TASK.jsonl to a directory,
// which it creates if need be. Each appears whole when its checkpoint commits.
// T is mapped as by encoding/json.
func JSONLinesSink[T any](dir string, options ...Options) connector.Sink[T] {
	return &sink[T]{jsonDirectory(dir, (*T)(nil), options)}
}

type sink[T any] struct{ directory }

func (s *sink[T]) Open(_ context.Context, job string, task int) (connector.Writer[T], error) {
	w, err := s.open(job, task)
	if err != nil {
		return nil, err
	}
	return &writer[T]{stagedFile{w}}, nil
}

type writer[T any] struct{ stagedFile }

func (w *writer[T]) Write(_ context.Context, rows []T) (int, error) {
	return w.rows.WriteAll(types.Column{Base: types.Ptr(unsafe.SliceData(rows)), Stride: unsafe.Sizeof(rows[0])}, len(rows))
}

// A directory is a sink without its type.
type directory struct {
	files interface {
		Commit(ctx context.Context, receipts []string) error
		Discard(ctx context.Context, job string) error
	}
	open func(job string, task int) (batchWriter, error)
}

func newDirectory(dir string, f commit.Format) directory {
	s := commit.NewSink(dir, f)
	return directory{s, func(job string, task int) (batchWriter, error) { return s.Open(job, task) }}
}

func csvDirectory(dir string, rowPointer any, options []Options) directory {
	o, optionsErr := oneOptions(options)
	e, err := csv.NewEncoder(reflect.TypeOf(rowPointer).Elem(), o.csv())
	return newDirectory(dir, commit.Format{Ext: ".csv", Header: e.HeaderLine(), Encode: e.Encode, Err: errors.Join(optionsErr, err)})
}

func jsonDirectory(dir string, rowPointer any, options []Options) directory {
	t := reflect.TypeOf(rowPointer).Elem()
	_, optionsErr := oneOptions(options)
	_, err := jsondecode.For(t)
	encode := func(dst []byte, row types.Ptr) ([]byte, error) {
		return jsonl.Append(dst, reflect.NewAt(t, row).Interface())
	}
	return newDirectory(dir, commit.Format{Ext: ".jsonl", Encode: encode, Err: errors.Join(optionsErr, err)})
}

func (d *directory) Commit(ctx context.Context, receipts []string) error {
	return d.files.Commit(ctx, receipts)
}
func (d *directory) Discard(ctx context.Context, job string) error { return d.files.Discard(ctx, job) }

type batchWriter interface {
	WriteAll(rows types.Column, n int) (int, error)
	Prepare(ctx context.Context, checkpoint int64) (string, error)
	Close() error
}

// A stagedFile is a writer without its type.
type stagedFile struct{ rows batchWriter }

func (f *stagedFile) Prepare(ctx context.Context, checkpoint int64) (string, error) {
	return f.rows.Prepare(ctx, checkpoint)
}
func (f *stagedFile) Close() error { return f.rows.Close() }
