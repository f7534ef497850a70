package file

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/millrace-streams/millrace/internal/cell"
)

// start readies the decoder for t, and returns where its next row is.
func (r *followReader[T]) start(t *trail) (mark, error) {
	if r.decoder != nil && t.Offset > 0 {
		return t.mark, nil
	}
	if t.Offset == 0 {
		var err error
		if t.Zeros, err = leadingZeros(r.file, t.size); err != nil {
			return mark{}, err
		}
	}
	offset, err := afterBOM(r.file, t.Zeros)
	if err != nil {
		return mark{}, err
	}
	s := r.scan(t, mark{Offset: offset, Line: 1})
	if r.decoder, err = r.readHeader(t, s); err != nil {
		r.decoder = nil
	}
	if t.Offset > 0 {
		return t.mark, err
	}
	return mark{Offset: s.offset, Line: s.line}, err
}

// readHeader consumes whatever precedes the first row. A writer does not know that
// its file has been truncated, so one that has no header goes by the one it had.
func (r *followReader[T]) readHeader(t *trail, s *scanner) (decoder[T], error) {
	if t.header != "" {
		first, err := s.peekLine()
		if err != nil {
			return nil, err
		}
		if !resembles(string(first.text), t.header) {
			former := &scanner{text: strings.NewReader(t.header), eol: '\n', buf: make([]byte, 0, 2*len(t.header)+1), line: 1}
			former.sum.Reset()
			return r.follower.start(former)
		}
	}
	d, err := r.follower.start(s)
	if csv, ok := d.(*csvDecoder[T]); ok && err == nil && csv.header.line == 1 && !r.follower.options.WholeFiles {
		if r.header != csv.header.source {
			r.header = csv.header.source
		}
		t.header = r.header
	}
	return d, err
}

// resembles reports whether a line has so many of a header's names that it must be
// meant as a header too.
func resembles(line, header string) bool {
	names := func(text string) []string {
		return strings.FieldsFunc(cell.FoldName(text), func(c rune) bool { return c == '"' || strings.ContainsRune(delimiters, c) })
	}
	cells, known := names(line), names(header)
	fewest := min(len(cells), len(known))
	return 2*len(slices.DeleteFunc(known, func(name string) bool { return !slices.Contains(cells, name) })) >= fewest
}

// leadingZeros measures the hole that a writer leaves at the start of a truncated
// file, if it is not in append mode and so goes on at its old offset.
func leadingZeros(text io.ReaderAt, size int64) (zeros int64, err error) {
	for buf := make([]byte, 1); zeros < size && err == nil; {
		var n int
		n, err = text.ReadAt(buf[:min(int64(len(buf)), size-zeros)], zeros)
		rest := bytes.TrimLeft(buf[:n], "\x00")
		if zeros += int64(n - len(rest)); len(rest) > 0 {
			break
		}
		if len(buf) == 1 {
			buf = make([]byte, bufferBytes)
		}
	}
	return zeros, ignore(err, io.EOF)
}

// afterBOM returns the offset after the byte-order mark, if any, of text that starts
// at an offset. Offsets into it are to be those of its bytes, so it must be UTF-8.
func afterBOM(text io.ReaderAt, start int64) (int64, error) {
	head := make([]byte, 4)
	n, err := text.ReadAt(head, start)
	switch head = head[:n]; {
	case ignore(err, io.EOF) != nil:
		return 0, err
	case bytes.HasPrefix(head, []byte("\xef\xbb\xbf")):
		return start + 3, nil
	case bytes.HasPrefix(head, []byte("\x1f\x8b")), bytes.HasPrefix(head, []byte("\x28\xb5\x2f\xfd")), bytes.HasPrefix(head, []byte("\xfd7zX")),
		bytes.HasPrefix(head, []byte("\xff\xfe")), bytes.HasPrefix(head, []byte("\xfe\xff")):
		return 0, errors.New("the file is compressed or in UTF-16, and only UTF-8 can be followed, plain or in a .gz file; convert it, or use a pattern that leaves it out")
	}
	return start, nil
}
