// Package scan turns a file into UTF-8 text, and keeps a checksummed position in
// it. A [Format] divides that text into records and decodes them.
package scan

import (
	"unsafe"

	"golang.org/x/text/encoding"
)

// A Format is how the files of one source are read.
type Format struct {
	Encoding  encoding.Encoding // nil for UTF-8
	HasHeader bool              // even a file with no rows has some text
	Err       error             // why the row type or the options are unusable

	// Start consumes whatever precedes a file's first row.
	Start func(*Scanner) (Decoder, error)
}

// A Decoder divides one file into records and decodes them.
type Decoder interface {
	// Peek returns the next record without consuming it, or io.EOF.
	Peek(s *Scanner) (Record, error)

	// Decode fills a zero value from the text of the record last peeked.
	Decode(text string, value unsafe.Pointer) error

	// ByLines reports whether a record goes on to the end of a line.
	ByLines() bool
}

// A Batch is the rows that one Read fills, without their type.
type Batch interface {
	Len() int

	// Set overwrites row i, and returns the address of its value, which is zero.
	Set(i int, offset int64, raw string) unsafe.Pointer

	// Fail makes row i a bad row.
	Fail(i int, err error)
}

// DecodeRow makes row i of a batch from the record that d last peeked. It returns
// the row's text, and whether the row is good.
func (s *Scanner) DecodeRow(d Decoder, rec Record, rows Batch, i int, offset int64) (raw string, ok bool) {
	raw = string(rec.Text)
	value, err := rows.Set(i, offset, raw), rec.Err
	if err == nil {
		err = s.CheckEncoding(raw, d.Decode(raw, value))
	}
	if err != nil {
		rows.Fail(i, err)
	}
	return raw, err == nil
}
