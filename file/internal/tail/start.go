package tail

import (
	"bytes"
	"io"
	"strings"

	"github.com/millrace-streams/millrace/file/internal/csv"
	"github.com/millrace-streams/millrace/file/internal/fsutil"
	"github.com/millrace-streams/millrace/file/internal/scan"
)

// start readies the decoder for c, and returns where its next row is.
func (r *Reader) start(c *cursor) (fingerprint, error) {
	if r.decoder != nil && c.Offset > 0 {
		return c.fingerprint, nil
	}
	if c.Offset == 0 {
		var err error
		if c.Zeros, err = leadingZeros(r.file, c.size); err != nil {
			return fingerprint{}, err
		}
	}
	offset, err := scan.AfterBOM(r.file, c.Zeros)
	if err != nil {
		return fingerprint{}, err
	}
	s := r.scanFrom(c, fingerprint{Offset: offset, Line: 1})
	if r.decoder, err = r.readHeader(c, s); err != nil {
		r.decoder = nil
	}
	if c.Offset > 0 {
		return c.fingerprint, err
	}
	return fingerprint{Offset: s.Offset, Line: s.Line}, err
}

// readHeader consumes whatever precedes the first row. A writer does not know that
// its file has been truncated, so one that has no header goes by the one it had.
func (r *Reader) readHeader(c *cursor, s *scan.Scanner) (scan.Decoder, error) {
	if c.header != "" {
		first, err := s.PeekLine()
		if err != nil {
			return nil, err
		}
		if !csv.ResemblesHeader(string(first.Text), c.header) {
			return r.source.Format.Start(scan.New(strings.NewReader(c.header), make([]byte, 0, 2*len(c.header)+1)))
		}
	}
	d, err := r.source.Format.Start(s)
	if rows, ok := d.(*csv.Decoder); ok && err == nil && !r.wholeFiles {
		if header, ok := rows.TopHeader(); ok {
			if r.header != header {
				r.header = header
			}
			c.header = r.header
		}
	}
	return d, err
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
			buf = make([]byte, scan.BufferBytes)
		}
	}
	return zeros, fsutil.Ignore(err, io.EOF)
}
