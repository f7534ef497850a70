// Package cell reads times, numbers, truth values and names in the spellings of
// exports, for CSV and JSON alike. It refuses what could mean two things.
package cell

import (
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"
	"unsafe"
)

// Options settle what a cell does not say about itself. They are documented in
// package file.
type Options struct {
	Delimiter, Decimal rune
	TimeLayout         string
	Zone               *time.Location
	RepeatedHour       Occurrence

	// Name is what the user knows these options as, for errors.
	Name string
}

// An Occurrence picks one of the two moments that a local time can mean.
type Occurrence int

// The Occurrences. The zero one picks neither.
const (
	Earlier Occurrence = iota + 1
	Later
)

// Check reports a mistake in the options.
func (o Options) Check() error {
	switch {
	case o.Decimal != 0 && o.Decimal != '.' && o.Decimal != ',':
		return fmt.Errorf("%s.Decimal is %q; use '.' or ','", o.Name, o.Decimal)
	case o.RepeatedHour < 0 || o.RepeatedHour > Later:
		return fmt.Errorf("%s.RepeatedHour is %d; use Earlier or Later", o.Name, o.RepeatedHour)
	}
	return nil
}

// A Parser stores the value of a cell in a field. It is for one goroutine, and
// keeps no part of the cell.
type Parser func(field unsafe.Pointer, cell string) error

// A Formatter appends the text of a field's value.
type Formatter func(dst []byte, field unsafe.Pointer) ([]byte, error)

// ErrNoValue is the error for a cell that [MeansMissing], in a field that needs a value.
var ErrNoValue = errors.New("the value is missing; fill it in, or make the field a millrace.Optional")

// MeansMissing reports whether a cell that is no value of its field's type is
// one of the usual ways to write that there is none.
func MeansMissing(cell string) bool {
	switch strings.ToLower(cell) {
	case "", "na", "n/a", "#n/a", "nan", "nat", "null", "none", `\n`:
		return true
	}
	return false
}

// ParserOf returns nil unless t is a time, a duration, a bool or a number.
func ParserOf(t reflect.Type, o Options) Parser {
	switch {
	case t == reflect.TypeFor[time.Time]():
		return storing(timeParser(o))
	case t == reflect.TypeFor[time.Duration]():
		return storing(parseDuration)
	case t.Kind() == reflect.Bool:
		return storing(parseBool)
	}
	return numberCellOf(t.Kind(), o).parse
}

// NumberFormatter returns nil if kind is not a number.
func NumberFormatter(kind reflect.Kind, o Options) Formatter { return numberCellOf(kind, o).format }

func storing[V any](parse func(string) (V, error)) Parser {
	return func(field unsafe.Pointer, cell string) (err error) {
		*(*V)(field), err = parse(cell)
		return err
	}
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

// MethodsOf returns a function that views a pointer to a t as the interface I,
// or nil if it is not one. The function swaps the data word of an interface
// value, which spares each cell a search for the method table.
func MethodsOf[I any](t reflect.Type) func(unsafe.Pointer) I {
	model, ok := reflect.TypeAssert[I](reflect.New(t))
	if !ok {
		return nil
	}
	return func(p unsafe.Pointer) I {
		view := model
		(*[2]unsafe.Pointer)(unsafe.Pointer(&view))[1] = p
		return view
	}
}
