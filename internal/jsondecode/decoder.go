// Package jsondecode decodes JSON rows for files and topics, in one pass.
//
// Values map as in encoding/json, but nothing is invented: a field that is missing
// or null is an error unless its type can say so. Names, times and numbers may be
// spelled in any way that package cell takes.
//
// A type is compiled once, into functions that write through pointers.
package jsondecode

import (
	"strings"
	"unsafe"

	"github.com/millrace-streams/millrace/internal/cell"
)

// Options set up a [Decoder].
type Options struct {
	Cells cell.Options

	// Saved is for state, which is written by an earlier version of the same type:
	// fields that it lacks are zero, and names differ at most in case.
	Saved bool
}

// A Decoder decodes values of one type, for one goroutine.
type Decoder struct {
	// Share makes strings point into the text, which must then never change.
	Share bool

	// Kept is how many bytes of the last text its strings have shared or copied.
	Kept int

	scanner
	options Options
	root    *node
	parsers []parser
	day     cell.Day  // of the last time in RFC 3339
	guesses [][]guess // by a struct's id, and the place of a key in its object

	// foreign says that the last object had keys, but nothing for its struct.
	foreign bool
}

// NewDecoder returns a Decoder of the plan's type.
func (p *Plan) NewDecoder(o Options) *Decoder {
	return &Decoder{options: o, root: p.root, guesses: make([][]guess, p.types)}
}

// Decode fills the zero value at into. After an error it may be partly filled.
func (d *Decoder) Decode(text string, into unsafe.Pointer) error {
	text = strings.TrimPrefix(text, "\ufeff")
	d.reset(text)
	d.foreign, d.Kept = false, 0
	bad := d.root.decode(d, into)
	if bad != nil && d.syntax == nil {
		d.skipAgain(0, 0) // broken syntax further on is the better explanation
	}
	d.end()
	d.text = ""
	switch {
	case d.syntax != nil:
		return d.syntax
	case bad != nil:
		return bad
	case d.foreign && d.root.isStruct() && !d.options.Saved:
		return lacks(text, " has none of the type's fields", "give their keys in json tags, or add a field that every row has")
	}
	return nil
}

// string moves past a string, and returns its meaning, which may point into the text.
func (d *Decoder) string() (text string, own bool, _ *misfit) {
	raw, escaped := d.quoted()
	return meaningOf(raw, escaped)
}

func meaningOf(raw string, escaped bool) (text string, own bool, _ *misfit) {
	if !escaped {
		return raw, false, nil
	}
	text, whole := unescape(raw)
	if !whole {
		return text, true, badValue(raw, errHalfPair)
	}
	return text, true, nil
}

// keep returns text as a string that a value may hold.
func (d *Decoder) keep(text string, own bool) string {
	if own {
		return text
	}
	if d.Kept += len(text); d.Share {
		return text
	}
	return strings.Clone(text)
}
