package jsondecode

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/millrace-streams/millrace/internal/cell"
)

// ErrNotUTF8 is in the error for a string that is not UTF-8.
var ErrNotUTF8 = errors.New(notUTF8)

const notUTF8 = "the text is not UTF-8"

type syntaxError struct {
	place, problem string
}

func newSyntaxError(text string, at int, problem string) *syntaxError {
	if at >= len(text) {
		at = max(len(text)-1, 0)
	}
	return &syntaxError{fmt.Sprintf("column %d, at %s", utf8.RuneCountInString(text[:at])+1, cell.Excerpt(text[at:])), problem}
}

func (e *syntaxError) Error() string {
	if e.problem == notUTF8 {
		return e.place + ": " + notUTF8 + "; have it written in UTF-8"
	}
	return e.place + ": " + e.problem + "; make the row one whole JSON value"
}

func (e *syntaxError) Is(target error) bool { return e.problem == notUTF8 && target == ErrNotUTF8 }

// A misfit is a value that is not one of its type. It gathers its path on the
// way out of the row.
type misfit struct {
	path    []string // innermost first
	problem string
	cause   error
}

// These stand for values that a type has no way to hold, but that what holds the
// type may. The decoder has moved past them, and they are never changed.
var (
	isNull  = &misfit{problem: " is null; give it a value, or make the field a millrace.Optional"}
	isBlank = &misfit{problem: ": " + cell.ErrNoValue.Error()}
)

func (m *misfit) absent() bool { return m == isNull || m == isBlank }

func (m *misfit) Error() string {
	if len(m.path) == 0 {
		return "the row" + m.problem
	}
	path := slices.Clone(m.path)
	slices.Reverse(path)
	return "field " + cell.Excerpt(strings.Join(path, ".")) + m.problem
}

func (m *misfit) Unwrap() error { return m.cause }

func (m *misfit) within(name string) *misfit {
	if m.absent() {
		m = &misfit{problem: m.problem}
	}
	m.path = append(m.path, strings.Clone(name))
	return m
}

func appearsTwice() *misfit { return &misfit{problem: " appears twice; remove one"} }

func badValue(text string, cause error) *misfit {
	return &misfit{problem: ", value " + cell.Excerpt(text) + ": " + cause.Error(), cause: cause}
}

const changeTheType = "correct the value, or change the field's type"

// refusedBy describes the error of a type's own method.
func refusedBy(text string, cause error) *misfit {
	return badValue(text, fmt.Errorf("%w; %s", cause, changeTheType))
}

// mismatch moves past a value of another kind than t takes.
func (s *scanner) mismatch(t reflect.Type) *misfit {
	if s.null() {
		return isNull
	}
	start, kind := s.at, "number"
	switch s.peek() {
	case '{':
		kind = "object"
	case '[':
		kind = "array"
	case '"':
		kind = "string"
	case 't', 'f':
		kind = "bool"
	}
	s.skip()
	return badValue(strings.Trim(s.text[start:s.at], `"`), fmt.Errorf("a JSON %s does not fit %v; %s", kind, t, changeTheType))
}

// keysOf returns the names in the object that starts text.
func keysOf(text string) (keys []string) {
	s := scanner{text: text}
	if s.peek() != '{' {
		return nil
	}
	for more := s.enter('}'); more; more = s.next('}') {
		key, _ := s.key()
		keys = append(keys, key)
		s.skip()
	}
	return keys
}

// lacks describes an object that does not have what a struct needs.
func lacks(object, problem, remedy string) *misfit {
	keys := keysOf(object)
	switch has := func(key string) bool { return slices.Contains(keys, key) }; {
	case len(keys) == 2 && has("schema") && has("payload"):
		remedy = "this is Kafka Connect's envelope, so read it as a struct with the row in a field Payload, or turn the converter's schemas.enable off; on a topic, use package codec/connect"
	case has("op") && has("after"):
		remedy = "this is a change event, so read it as a struct with the row in pointer fields Before and After; on a topic, use package codec/debezium"
	}
	return &misfit{problem: problem + " among [" + cell.ListNames(keys) + "]; " + remedy}
}
