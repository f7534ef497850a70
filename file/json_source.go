package file

import (
	"bytes"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"unicode/utf8"
	"unsafe"

	"github.com/goccy/go-json"

	"github.com/millrace-streams/millrace/local"
)

// JSONLines reads the files that match a path or a glob, gzipped or not. Each
// file is a partition, and each line is one T, mapped as by encoding/json. A
// file may instead hold an array of them, or indented objects. Names, times and
// quoted numbers may be spelled in any way that [CSV] takes.
//
// A field that is missing or null makes a bad row, not a zero value, unless it
// is a millrace.Optional, pointer, slice, map or interface, has an UnmarshalJSON
// method of its own, or is tagged omitempty or omitzero.
func JSONLines[T any](pattern string, options ...Options) local.Source[T] {
	o, optionsErr := oneOptions(options)
	shape, err := shapes{}.of(reflect.TypeFor[T]())
	s := &source[T]{
		pattern: pattern,
		options: o,
		err:     errors.Join(optionsErr, err),
		start:   func(s *scanner) (decoder[T], error) { return newJSONDecoder[T](shape, o).start(s) },
	}
	return s.orFollower()
}

type jsonDecoder[T any] struct {
	shape *shape
	walk  walk
}

func newJSONDecoder[T any](s *shape, o Options) *jsonDecoder[T] {
	o.Delimiter = 0 // it says nothing about numbers here
	return &jsonDecoder[T]{s, walk{options: o, parsers: map[reflect.Type]parser{}}}
}

// start tells the layout of a file from its first tokens.
func (d *jsonDecoder[T]) start(s *scanner) (decoder[T], error) {
	first, err := s.nextToken(0)
	if err != nil {
		return d, ignore(err, io.EOF)
	}
	opening := s.window()[first]
	if opening != '{' && (opening != '[' || d.shape.takesArray()) {
		return d, nil
	}
	second, err := s.nextToken(first + 1)
	alone := errors.Is(err, io.EOF)
	if err := ignore(err, io.EOF); err != nil {
		return nil, err
	}
	switch next := s.window()[second]; {
	case opening == '[' && (d.shape.fields == nil || alone || strings.IndexByte("{]n", next) >= 0):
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
	if !utf8.ValidString(text) {
		return errNotUTF8
	}
	err := unmarshal(text, value)
	if err != nil && !stdjson.Valid(bytesOf(text)) {
		if nulled := nullNaN(text); stdjson.Valid(bytesOf(nulled)) {
			*value = *new(T)
			return d.decode(nulled, value)
		}
		return explainJSON[T](text, err)
	}
	w := &d.walk
	w.cursor, w.edits, w.doubtful = cursor{text: text}, w.edits[:0], err != nil
	if w.peek() == 'n' {
		return errors.New("the row is null; remove it")
	}
	if misfit := d.shape.check(w, false); misfit != nil {
		return misfit
	}
	if len(w.edits) > 0 {
		*value, text = *new(T), w.edited()
		err = unmarshal(text, value)
	}
	if err != nil {
		return explainJSON[T](text, err)
	}
	return nil
}

// Strings are cut from the row's own text, which is allocated anyway.
var shareStrings = []json.DecodeOptionFunc{json.DecodeNoCopyString()}

func unmarshal(text string, value any) error {
	return json.UnmarshalWithOption(bytesOf(text), value, shareStrings...)
}

func bytesOf(text string) []byte { return unsafe.Slice(unsafe.StringData(text), len(text)) }

// explainJSON finds the place and value behind a decoding error. It asks
// encoding/json, which is slower and whose errors are documented.
func explainJSON[T any](text string, cause error) error {
	if syntax, ok := errors.AsType[*stdjson.SyntaxError](stdjson.Unmarshal([]byte(text), new(stdjson.RawMessage))); ok {
		at := max(int(syntax.Offset)-1, 0)
		return fmt.Errorf("column %d, at %s: %w; make the row one whole JSON value",
			utf8.RuneCountInString(text[:at])+1, excerpt(text[at:]), syntax)
	}
	if err := stdjson.Unmarshal([]byte(text), new(T)); err != nil {
		cause = err
	}
	// Errors from a field's own methods name no field, so try each member alone.
	place, value := "", text
	if c := (cursor{text: text}); c.peek() == '{' {
		for c.next() {
			start := c.at
			key := c.key()
			member := c.skip()
			if err := stdjson.Unmarshal([]byte("{"+text[start:c.at]+"}"), new(T)); err != nil {
				place, value, cause = key, member, err
				break
			}
		}
	}
	if mismatch, ok := errors.AsType[*stdjson.UnmarshalTypeError](cause); ok {
		if strings.Contains(mismatch.Field, ".") {
			place = mismatch.Field
		}
		cause = fmt.Errorf("a JSON %s does not fit %v", mismatch.Value, mismatch.Type)
	}
	if place == "" {
		return fmt.Errorf("value %s: %w; correct the row", excerpt(value), cause)
	}
	return fmt.Errorf("field %s, value %s: %w; correct the value, or change the field's type",
		excerpt(place), excerpt(strings.Trim(value, `"`)), cause)
}
