package file

import (
	"errors"
	"fmt"
	"io"
	"reflect"
	"unsafe"

	"github.com/millrace-streams/millrace/connector"
	"github.com/millrace-streams/millrace/internal/cell"
)

// CSV reads the files that match a path or a glob, gzipped or not. Each file is
// a partition, and starts with a header.
//
// T is a struct. A field takes the column named by its `csv:"name"` tag, or else
// by its own name, ignoring case, spaces, hyphens and underscores; `csv:"-"`
// leaves it out. Other columns are ignored. A field is a string, bool, number,
// [time.Time], [time.Duration] or [encoding.TextUnmarshaler], or a
// millrace.Optional of one, which is absent where the cell is empty. The fields
// of an embedded struct count as T's own.
func CSV[T any](pattern string, options ...Options) connector.Source[T] {
	o, optionsErr := oneOptions(options)
	columns, err := columnsOf(reflect.TypeFor[T]())
	if err == nil {
		_, err = parsersFor(columns, o)
	}
	s := &source[T]{
		pattern: pattern,
		options: o,
		err:     errors.Join(optionsErr, err),
		headed:  true,
		start:   func(s *scanner) (decoder[T], error) { return startCSV[T](s, columns, o) },
	}
	return s.orFollower()
}

func parsersFor(columns []column, o Options) ([]cell.Parser, error) {
	parsers := make([]cell.Parser, len(columns))
	errs := make([]error, len(columns))
	for i, c := range columns {
		parsers[i], errs[i] = parserFor(c, o)
	}
	return parsers, errors.Join(errs...)
}

type csvDecoder[T any] struct {
	splitter
	header  header
	parsers []cell.Parser // one for each of header.indexes
}

func startCSV[T any](s *scanner, columns []column, o Options) (decoder[T], error) {
	h, err := readHeader(s, columns, o)
	if errors.Is(err, io.EOF) {
		return &csvDecoder[T]{}, nil
	} else if err != nil {
		return nil, err
	}
	o.Delimiter = rune(h.delimiter)
	parsers, err := parsersFor(columns, o)
	return &csvDecoder[T]{
		splitter: splitter{delimiter: h.delimiter, trim: h.padded, maxCells: len(h.names)},
		header:   h,
		parsers:  parsers,
	}, err
}

func (*csvDecoder[T]) byLines() bool { return true }

func (d *csvDecoder[T]) decode(text string, value *T) error {
	if d.count != len(d.header.names) {
		return fmt.Errorf("the row has %d cells and the header has %d; add the missing cells, or put quotes around any cell that holds %q",
			d.count, len(d.header.names), d.delimiter)
	}
	if text == d.header.source && d.count > 1 {
		return errors.New("the row repeats the header; remove it, or keep the files apart and read them with a glob")
	}
	for i, index := range d.header.indexes {
		content := d.cell(text, index)
		if err := d.parsers[i](unsafe.Pointer(value), content); err != nil {
			return fmt.Errorf("column %d (%s), value %s: %w", index+1, d.header.names[index], excerpt(content), err)
		}
	}
	return nil
}
