package file

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"sync"

	"github.com/cespare/xxhash/v2"

	"github.com/millrace-streams/millrace"
)

const (
	maxRecordBytes = 16 << 20
	bufferBytes    = 64 << 10
	firstStep      = 4 << 10
)

var errTooLong = fmt.Errorf("the row is longer than the limit of %d MiB; split or remove it", maxRecordBytes>>20)

// A record is the text of one row, at the front of a scanner's window.
type record struct {
	text   []byte // without its line ending; valid until the scanner reads on
	size   int    // with its line ending
	breaks int    // line endings within size
	cut    bool   // text is only the start of an overlong line
	open   bool   // text is a last line with no ending, which may yet grow
	err    error  // why the text is no row
}

// A scanner is a window on a file's text. It counts and checksums what is
// consumed, and knows nothing of formats.
type scanner struct {
	file *os.File
	info os.FileInfo // when it was first opened
	text io.Reader
	err  error // the first error of text, io.EOF included
	eol  byte  // '\n', or '\r' in a file from an old Mac

	converted bool  // the file has another encoding than UTF-8
	plain     bool  // the text is the file's own bytes
	textStart int64 // from this one

	buf           []byte
	summed, start int // buf[summed:start] is consumed, and not yet in sum
	sum           xxhash.Digest

	// step, unless it is zero, is the most that the next fill reads. It doubles.
	step int

	offset int64 // bytes consumed
	line   int64 // the line that the window starts on
	cut    bool  // the window starts within an overlong line

	// beforeBlanks is the end of the last row, if blank lines were skipped since.
	beforeBlanks millrace.Optional[position]
}

func openScanner(path string, o Options) (*scanner, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	s := &scanner{file: file, eol: '\n', line: 1}
	if s.info, err = file.Stat(); err == nil {
		s.text, s.converted, err = openText(file, o.Encoding)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	if start, err := afterBOM(file, 0); err == nil && !s.converted {
		// The text is the file's own bytes, which are read without a copy.
		s.plain, s.textStart, s.text = true, start, io.NewSectionReader(file, start, math.MaxInt64)
	}
	s.buf = newBuffer()
	s.sum.Reset()
	s.fill()
	if i := bytes.IndexAny(s.buf, "\r\n"); i >= 0 {
		if rest := bytes.TrimLeft(s.buf[i:], "\r"); len(rest) > 0 && rest[0] != '\n' {
			s.eol = '\r'
		}
	}
	return s, nil
}

// buffers spares a run with many small files the making of one for each.
var buffers = sync.Pool{New: func() any { return new([bufferBytes]byte) }}

func newBuffer() []byte { return buffers.Get().(*[bufferBytes]byte)[:0] }

// close keeps the position, and lets go of the rest.
func (s *scanner) close() error {
	if s.updateSum(); cap(s.buf) == bufferBytes {
		buffers.Put((*[bufferBytes]byte)(s.buf[:bufferBytes]))
	}
	file := s.file
	s.file, s.text, s.err, s.buf, s.summed, s.start = nil, nil, os.ErrClosed, nil, 0, 0
	return file.Close()
}

// window returns the text that is read and not consumed.
func (s *scanner) window() []byte { return s.buf[s.start:] }

// fill extends the window, and reports whether it could. If not, s.err says why.
func (s *scanner) fill() bool {
	if s.err != nil {
		return false
	}
	s.updateSum()
	window := s.window()
	if len(window) > cap(s.buf)/2 {
		s.buf = make([]byte, 0, min(2*cap(s.buf), maxRecordBytes+2*bufferBytes))
	}
	s.buf = append(s.buf[:0], window...)
	s.summed, s.start = 0, 0
	end := cap(s.buf)
	if 0 < s.step && s.step < bufferBytes {
		end, s.step = min(end, len(s.buf)+s.step), 2*s.step
	}
	for len(s.buf) < end && s.err == nil {
		var n int
		n, s.err = s.text.Read(s.buf[len(s.buf):end])
		s.buf = s.buf[:len(s.buf)+n]
	}
	return len(s.buf) > len(window)
}

func (s *scanner) updateSum() {
	_, _ = s.sum.Write(s.buf[s.summed:s.start]) // never fails
	s.summed = s.start
}

// peekLine returns the first line of the window, or io.EOF.
func (s *scanner) peekLine() (record, error) { return s.extend(record{}) }

// extend returns rec with one more line, or io.EOF if there is none.
func (s *scanner) extend(rec record) (record, error) {
	for from := rec.size; ; {
		window := s.window()
		if i := bytes.IndexByte(window[from:], s.eol); i >= 0 {
			return newRecord(window[:from+i], from+i+1, rec.breaks+1), nil
		}
		from = len(window)
		if from > maxRecordBytes+len("\r") {
			return newRecord(window, from, rec.breaks), nil
		}
		if s.fill() {
			continue
		}
		if from == rec.size || !errors.Is(s.err, io.EOF) {
			return record{}, s.err
		}
		last := newRecord(s.window(), from, rec.breaks)
		last.open = last.size == len(last.text)
		return last, nil
	}
}

func newRecord(text []byte, size, breaks int) record {
	for len(text) > 0 && text[len(text)-1] == '\r' && size <= maxRecordBytes+len("\r\n") {
		text = text[:len(text)-1]
	}
	if len(text) > maxRecordBytes {
		const kept = 1 << 10
		return record{text: text[:kept], size: kept, cut: true, err: errTooLong}
	}
	return record{text: text, size: size, breaks: breaks}
}

// span returns the first bytes of the window, which need not be whole lines.
func (s *scanner) span(size int) record {
	text := s.window()[:size]
	return record{text: text, size: size, breaks: bytes.Count(text, []byte{s.eol})}
}

// nextToken returns the index in the window of the first byte from at on that
// is no space, or io.EOF.
func (s *scanner) nextToken(at int) (int, error) {
	for {
		for window := s.window(); at < len(window); at++ {
			if c := window[at]; c != ' ' && c != '\n' && c != '\r' && c != '\t' && c != '\x1a' {
				return at, nil
			}
		}
		if at > maxRecordBytes {
			return 0, errTooLong
		}
		if !s.fill() {
			return 0, s.err
		}
	}
}

func (s *scanner) consume(rec record) {
	s.start += rec.size
	s.offset += int64(rec.size)
	s.line += int64(rec.breaks)
	s.cut = rec.cut
	s.beforeBlanks.Present = false
}

// skip consumes a blank line and leaves the position before it, so that users
// may remove it along with a bad row that follows.
func (s *scanner) skip(blank record) {
	before := s.position()
	s.consume(blank)
	s.beforeBlanks = millrace.Some(before)
}

// finishLine passes over the rest of an overlong line. That waits for the next
// Read, so a job that stops at the bad row never reads it whole.
func (s *scanner) finishLine(ctx context.Context) error {
	for s.cut {
		if i := bytes.IndexByte(s.window(), s.eol); i >= 0 {
			s.consume(record{size: i + 1, breaks: 1})
			break
		}
		s.consume(record{size: len(s.window()), cut: true})
		if !s.fill() {
			return s.err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	return nil
}
