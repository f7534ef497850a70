package jsondecode

import (
	"reflect"
	"strings"
	"unsafe"
)

// A Scanner reads JSON a value at a time, for a codec that has to look into it before it
// is decoded. After a syntax error every loop ends, and End returns the error.
type Scanner struct{ s scanner }

// Reset starts on a text.
func (s *Scanner) Reset(text string) { s.s.reset(text) }

// Peek returns the first byte of the next value, or 0 at the end.
func (s *Scanner) Peek() byte { return s.s.peek() }

// Enter moves into an object or an array, and reports whether it has an element.
func (s *Scanner) Enter(closing byte) bool { return s.s.enter(closing) }

// Next follows an element, and reports whether there is another.
func (s *Scanner) Next(closing byte) bool { return s.s.next(closing) }

// Name returns a member's name, and moves to its value.
func (s *Scanner) Name() string {
	name, escaped := s.s.key()
	if escaped {
		name, _ = unescape(name)
	}
	return name
}

// Value moves past a value, and returns it as it is written.
func (s *Scanner) Value() string {
	s.s.peek()
	start := s.s.at
	if s.s.skip(); s.s.syntax != nil {
		return "null"
	}
	return s.s.text[start:s.s.at]
}

// Rest returns the text from the next value on.
func (s *Scanner) Rest() string {
	s.s.peek()
	return s.s.text[s.s.at:]
}

// Skip moves past a value that is known to be next.
func (s *Scanner) Skip(value string) bool {
	s.s.peek()
	return s.s.word(value)
}

// End checks that nothing follows, and returns the first syntax error.
func (s *Scanner) End() error {
	if s.s.end(); s.s.syntax != nil {
		return s.s.syntax
	}
	return nil
}

// Unquote returns the meaning of a string from [Scanner.Value], and false for any other value.
func Unquote(value string) (text string, ok bool) {
	if len(value) < 2 || value[0] != '"' {
		return "", false
	}
	if text = value[1 : len(value)-1]; strings.IndexByte(text, '\\') >= 0 {
		text, _ = unescape(text)
	}
	return text, true
}

// IsNumber reports whether text is one JSON number.
func IsNumber(text string) bool {
	s := scanner{text: text}
	if text == "" || !startsNumber(text[0]) {
		return false
	}
	s.number()
	return s.syntax == nil && s.at == len(text)
}

// A Field is one of a struct, as JSON sees it.
type Field struct {
	Name string
	Type reflect.Type
	Tag  reflect.StructTag

	// Embedded says that it is reached through a pointer, which may be nil.
	Embedded bool

	field field
}

// Fields returns those of a struct, in the order that they are written.
func Fields(t reflect.Type) (fields []Field, _ error) {
	all, err := compiler{}.fieldsOf(t)
	for _, f := range all {
		fields = append(fields, Field{f.name, f.typ, f.tag, f.via != nil, f})
	}
	return fields, err
}

// In returns the field's address in a struct, or nil if that has none.
func (f *Field) In(p unsafe.Pointer) unsafe.Pointer {
	if !f.field.reachable(p) {
		return nil
	}
	return f.field.locate(p)
}
