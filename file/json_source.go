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
// file is a partition, and each line is one T, mapped as by encoding/json.
//
// A field that is missing or null makes a bad row, not a zero value, unless it
// is a millrace.Optional, pointer, slice, map or interface, has an UnmarshalJSON
// method of its own, or is tagged omitempty or omitzero.
func JSONLines[T any](pattern string, options ...Options) local.Source[T] {
	o, optionsErr := oneOptions(options)
	shape, err := shapes{}.of(reflect.TypeFor[T]())
	d := jsonDecoder[T]{shape}
	s := &source[T]{pattern: pattern, options: o, err: errors.Join(optionsErr, err), start: d.start}
	return s.orFollower()
}

type jsonDecoder[T any] struct{ shape *shape }

// start refuses other layouts of JSON as a whole. Read by lines they would give
// a few good rows among the bad, which a lenient failure policy would hide.
func (d jsonDecoder[T]) start(s *scanner) (decoder[T], error) {
	first, err := d.peek(s)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	line := bytes.TrimSpace(first.text)
	switch {
	case len(d.shape.fields) > 0 && bytes.HasPrefix(line, []byte("[")):
		return nil, errors.New("the file holds a JSON array, not a value on each line; convert it with jq -c '.[]'")
	case string(line) == "{":
		return nil, errors.New("the file holds indented JSON, not a value on each line; convert it with jq -c '.'")
	}
	return d, nil
}

func (jsonDecoder[T]) peek(s *scanner) (record, error) {
	for {
		rec, err := s.peekLine()
		if err != nil || rec.err != nil || len(bytes.TrimLeft(rec.text, " \t\x1a")) > 0 {
			return rec, err
		}
		s.skip(rec)
	}
}

// Strings are cut from the row's own text, which is allocated anyway.
var shareStrings = []json.DecodeOptionFunc{json.DecodeNoCopyString()}

func (d jsonDecoder[T]) decode(text string, value *T) error {
	if !utf8.ValidString(text) {
		return errNotUTF8
	}
	if err := json.UnmarshalWithOption(unsafe.Slice(unsafe.StringData(text), len(text)), value, shareStrings...); err != nil {
		return explainJSON[T](text, err)
	}
	c := cursor{text: text}
	if c.peek() == 'n' {
		return errors.New("the row is null; remove the line")
	}
	if err := d.shape.check(&c); err != nil {
		return err
	}
	return nil
}

// explainJSON finds the place and value behind a decoding error. It asks
// encoding/json, which is slower and whose errors are documented.
func explainJSON[T any](text string, cause error) error {
	if syntax, ok := errors.AsType[*stdjson.SyntaxError](stdjson.Unmarshal([]byte(text), new(stdjson.RawMessage))); ok {
		at := max(int(syntax.Offset)-1, 0)
		return fmt.Errorf("column %d, at %s: %w; write one whole JSON value on each line",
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
