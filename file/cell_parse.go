package file

import (
	"encoding"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
	"unsafe"
)

// A parser stores the value of a cell in a field.
type parser func(field unsafe.Pointer, cell string) error

var errNoValue = errors.New("the value is missing; fill it in, or make the field a millrace.Optional")

// parserFor returns the parser of a column, which takes a pointer to the row.
func parserFor(c column, o Options) (parser, error) {
	parse, isText := valueParser(c.typ, o)
	if parse == nil {
		return nil, c.unsupported("UnmarshalText")
	}
	offset, optional, present := c.offset, c.optional, c.present
	return func(row unsafe.Pointer, cell string) error {
		if cell != "" && cell[0] == '\'' && !o.RawText && isFormula(cell) {
			cell = cell[1:]
		}
		if !isText {
			cell = trimSpace(cell)
		}
		if optional && cell == "" {
			return nil
		}
		err := parse(unsafe.Add(row, offset), cell)
		switch {
		case err == nil && optional:
			*(*bool)(unsafe.Add(row, present)) = true
		case err == nil || !meansMissing(cell):
			return err
		case !optional:
			return errNoValue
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

// meansMissing reports whether a cell that is no value of its field's type is
// one of the usual ways to write that there is none.
func meansMissing(cell string) bool {
	switch strings.ToLower(cell) {
	case "", "na", "n/a", "#n/a", "nan", "nat", "null", "none", `\n`:
		return true
	}
	return false
}

// valueParser returns the parser of a type, or nil, and whether spaces around
// the value belong to it.
func valueParser(t reflect.Type, o Options) (parse parser, isText bool) {
	switch t {
	case timeType:
		return storing(timeParser(o)), false
	case durationType:
		return storing(parseDuration), false
	}
	if view := methodsOf[encoding.TextUnmarshaler](t); view != nil {
		return func(field unsafe.Pointer, cell string) error {
			if !utf8.ValidString(cell) {
				return errNotUTF8
			}
			if err := view(field).UnmarshalText([]byte(cell)); err != nil {
				reflect.NewAt(t, field).Elem().SetZero()
				return fmt.Errorf("not a %v (%w); correct the cell", t, err)
			}
			return nil
		}, true
	}
	if t.Kind() == reflect.String {
		return parseString, true
	}
	if t.Kind() == reflect.Bool {
		return storing(parseBool), false
	}
	return numberCellOf(t.Kind(), o).parse, false
}

func storing[V any](parse func(string) (V, error)) parser {
	return func(field unsafe.Pointer, cell string) (err error) {
		*(*V)(field), err = parse(cell)
		return err
	}
}

func parseString(field unsafe.Pointer, cell string) error {
	if !utf8.ValidString(cell) {
		return errNotUTF8
	}
	*(*string)(field) = cell
	return nil
}

func parseBool(cell string) (bool, error) {
	if b, err := strconv.ParseBool(cell); err == nil {
		return b, nil
	}
	switch strings.ToLower(cell) {
	case "true", "yes", "y":
		return true, nil
	case "false", "no", "n":
		return false, nil
	}
	return false, errors.New("not a truth value; write true or false")
}

func parseDuration(cell string) (time.Duration, error) {
	d, err := time.ParseDuration(cell)
	if err != nil {
		return 0, errors.New("not a duration; write it with units, such as 90s or 1h30m")
	}
	return d, nil
}
