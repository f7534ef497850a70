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
)

// CSVSink writes files named JOB-CHECKPOINT-TASK.csv to a directory, which it
// creates if need be. Each has a header, and appears whole when its checkpoint
// commits. T maps to columns as it does for [CSV], with [encoding.TextMarshaler]
// for other types.
//
// Text that a spreadsheet would run as a formula gets an apostrophe before it,
// unless [Options.RawText] is set.
func CSVSink[T any](dir string, options ...Options) connector.Sink[T] {
	o, optionsErr := oneOptions(options)
	e, err := csv.NewEncoder(reflect.TypeFor[T](), o.csv())
	return typedSink[T]{commit.NewSink(dir, commit.Format{Ext: ".csv", Header: e.HeaderLine(), Encode: e.Encode, Err: errors.Join(optionsErr, err)})}
}

// JSONLinesSink writes files named JOB-CHECKPOINT-TASK.jsonl to a directory,
// which it creates if need be. Each appears whole when its checkpoint commits.
// T is mapped as by encoding/json.
func JSONLinesSink[T any](dir string, options ...Options) connector.Sink[T] {
	_, optionsErr := oneOptions(options)
	_, err := jsondecode.For(reflect.TypeFor[T]())
	encode := func(dst []byte, row unsafe.Pointer) ([]byte, error) { return jsonl.Append(dst, (*T)(row)) }
	return typedSink[T]{commit.NewSink(dir, commit.Format{Ext: ".jsonl", Encode: encode, Err: errors.Join(optionsErr, err)})}
}

type typedSink[T any] struct{ *commit.Sink }

func (s typedSink[T]) Open(_ context.Context, job string, task int) (connector.Writer[T], error) {
	w, err := s.Sink.Open(job, task)
	if err != nil {
		return nil, err
	}
	return typedWriter[T]{w}, nil
}

type typedWriter[T any] struct{ *commit.Writer }

func (w typedWriter[T]) Write(_ context.Context, rows []T) (int, error) {
	for n := range rows {
		if err := w.Writer.Write(unsafe.Pointer(&rows[n])); err != nil {
			return n, err
		}
	}
	return len(rows), nil
}
