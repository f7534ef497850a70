package file

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/millrace-streams/millrace/connector"
)

const (
	positionVersion = 1
	positionFormat  = "v%d offset=%d line=%d cut=%t xxh64=%x"
)

// A position is a place in a file's text, with a checksum of all before it.
type position struct {
	offset, line int64
	cut          bool
	sum          uint64
}

func (p position) String() string {
	return fmt.Sprintf(positionFormat, positionVersion, p.offset, p.line, p.cut, p.sum)
}

func parsePosition(text string) (position, error) {
	var p position
	var version int
	_, err := fmt.Sscanf(text, positionFormat, &version, &p.offset, &p.line, &p.cut, &p.sum)
	switch {
	case version > positionVersion:
		return p, fmt.Errorf("the saved position has format version %d, and this program reads version %d; upgrade Millrace", version, positionVersion)
	case err != nil || p.offset < 0 || p.String() != text:
		return p, fmt.Errorf("the saved position %s is not that of a file; use the source that saved it, or a new state directory", excerpt(text))
	}
	return p, nil
}

func (s *scanner) position() position {
	if p, ok := s.beforeBlanks.Get(); ok {
		return p
	}
	s.updateSum()
	return position{offset: s.offset, line: s.line, cut: s.cut, sum: s.sum.Sum64()}
}

// resume consumes the text up to a saved position, and checks that it is what was
// read before. byLines says that a row goes on to the end of a line.
func (s *scanner) resume(ctx context.Context, saved string, byLines bool) error {
	want, err := parsePosition(saved)
	if err != nil {
		return err
	}
	last := s.eol
	for s.offset < want.offset {
		if err := ctx.Err(); err != nil {
			return err
		}
		if len(s.window()) == 0 && !s.fill() {
			if errors.Is(s.err, io.EOF) || errors.Is(s.err, io.ErrUnexpectedEOF) {
				return changed("the file is shorter than the %d bytes already read", want.offset)
			}
			return s.err
		}
		n := int(min(int64(len(s.window())), want.offset-s.offset))
		last = s.window()[n-1]
		s.consume(record{size: n})
	}
	s.line, s.cut = want.line, want.cut
	if s.position() != want {
		return changed("the part already read, up to line %d, is different", want.line)
	}
	if byLines && last != s.eol && !s.cut {
		return s.checkLastLine()
	}
	return nil
}

// checkLastLine allows only a line break after a row that had ended the file without one.
func (s *scanner) checkLastLine() error {
	rest, err := s.peekLine()
	if len(rest.text) > 0 {
		return changed("line %d was read as the last row, and has since grown", s.line)
	}
	return ignore(err, io.EOF)
}

func changed(format string, number int64) error {
	return fmt.Errorf("%w: %s; restore the file, check that file.Options.Encoding is what it was read in, or start again with a new state directory",
		connector.ErrInputChanged, fmt.Sprintf(format, number))
}
