package csv

import (
	"encoding"
	"fmt"
	"reflect"
	"strings"
	"unicode/utf8"
	"unsafe"

	"github.com/millrace-streams/millrace/file/internal/scan"
	"github.com/millrace-streams/millrace/internal/cell"
)

// parserFor returns the parser of a column, which takes a pointer to the row.
func parserFor(c column, o Options) (cell.Parser, error) {
	parse, isText := valueParser(c.typ, o)
	if parse == nil {
		return nil, c.unsupported("UnmarshalText")
	}
	offset, optional, present, rawText := c.offset, c.optional, c.present, o.RawText
	return func(row unsafe.Pointer, text string) error {
		if text != "" && text[0] == '\'' && !rawText && isFormula(text) {
			text = text[1:]
		}
		if !isText {
			text = trimSpace(text)
		}
		if optional && text == "" {
			return nil
		}
		err := parse(unsafe.Add(row, offset), text)
		switch {
		case err == nil && optional:
			*(*bool)(unsafe.Add(row, present)) = true
		case err == nil || !cell.MeansMissing(text):
			return err
		case !optional:
			return cell.ErrNoValue
		}
		return nil
	}, nil
}

func trimSpace(s string) string {
	if s != "" && s[0]-'!' <= '~'-'!' && s[len(s)-1]-'!' <= '~'-'!' {
		return s
	}
	return strings.TrimSpace(s)
}

// valueParser returns the parser of a type, or nil, and whether spaces around
// the value belong to it.
func valueParser(t reflect.Type, o Options) (parse cell.Parser, isText bool) {
	if view := cell.MethodsOf[encoding.TextUnmarshaler](t); view != nil && t != timeType {
		return func(field unsafe.Pointer, text string) error {
			if !utf8.ValidString(text) {
				return scan.ErrNotUTF8
			}
			if err := view(field).UnmarshalText([]byte(text)); err != nil {
				reflect.NewAt(t, field).Elem().SetZero()
				return fmt.Errorf("not a %v (%w); correct the cell", t, err)
			}
			return nil
		}, true
	}
	if t.Kind() == reflect.String {
		return parseString, true
	}
	return cell.ParserOf(t, o.Options), false
}

func parseString(field unsafe.Pointer, text string) error {
	if !utf8.ValidString(text) {
		return scan.ErrNotUTF8
	}
	*(*string)(field) = text
	return nil
}
