package file

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"strings"
	"unsafe"

	"github.com/millrace-streams/millrace/connector"
	"github.com/millrace-streams/millrace/internal/jsondecode"
)

// JSONLines reads the files that match a path or a glob, gzipped or not. Each
// file is a partition, and each line is one T, mapped as by encoding/json. A
// file may instead hold an array of them, or indented objects. Names, times and
// quoted numbers may be spelled in any way that [CSV] takes.
//
// A field that is missing or null makes a bad row, not a zero value, unless it
// is a millrace.Optional, pointer, slice, map or interface, is tagged omitempty
// or omitzero, or has a type that writes its zero value as null.
func JSONLines[T any](pattern string, options ...Options) connector.Source[T] {
	o, optionsErr := oneOptions(options)
	plan, err := jsondecode.For(reflect.TypeFor[T]())
	s := &source[T]{
		pattern: pattern,
		options: o,
		err:     errors.Join(optionsErr, err),
		start:   func(s *scanner) (decoder[T], error) { return newJSONDecoder[T](plan, o).start(s) },
	}
	return s.orFollower()
}

type jsonDecoder[T any] struct {
	plan *jsondecode.Plan
	rows *jsondecode.Decoder
}

func newJSONDecoder[T any](plan *jsondecode.Plan, o Options) *jsonDecoder[T] {
	o.Delimiter = 0 // it says nothing about numbers here
	// Strings are cut from the row's own text, which is allocated anyway.
	return &jsonDecoder[T]{plan, plan.NewDecoder(jsondecode.Options{Cells: o.cells(), Share: true})}
}

// start tells the layout of a file from its first tokens.
func (d *jsonDecoder[T]) start(s *scanner) (decoder[T], error) {
	first, err := s.nextToken(0)
	if err != nil {
		return d, ignore(err, io.EOF)
	}
	opening := s.window()[first]
	if opening != '{' && (opening != '[' || d.plan.TakesArray()) {
		return d, nil
	}
	second, err := s.nextToken(first + 1)
	alone := errors.Is(err, io.EOF)
	if err := ignore(err, io.EOF); err != nil {
		return nil, err
	}
	switch next := s.window()[second]; {
	case opening == '[' && (!d.plan.IsStruct() || alone || strings.IndexByte("{]n", next) >= 0):
		s.consume(s.span(first + 1))
		return &valueDecoder[T]{jsonDecoder: d, array: true}, nil
	case opening == '{' && next == '"' && s.span(second).breaks > s.span(first).breaks:
		return &valueDecoder[T]{jsonDecoder: d}, nil
	}
	return d, nil
}

func (*jsonDecoder[T]) byLines() bool { return true }

func (*jsonDecoder[T]) peek(s *scanner) (record, error) {
	for {
		rec, err := s.peekLine()
		if err != nil || rec.err != nil || len(bytes.TrimLeft(rec.text, " \t\x1a")) > 0 {
			return rec, err
		}
		s.skip(rec)
	}
}

func (d *jsonDecoder[T]) decode(text string, value *T) error {
	return decodeRow(d.rows, text, unsafe.Pointer(value))
}

func decodeRow(rows *jsondecode.Decoder, text string, into unsafe.Pointer) error {
	if bare := trimSpace(text); bare == "null" || bare == "NaN" {
		return errors.New("the row is null; remove it")
	}
	err := rows.Decode(text, into)
	if errors.Is(err, jsondecode.ErrNotUTF8) {
		return errNotUTF8
	}
	return err
}
