package jsondecode

import (
	"fmt"
	"strings"

	"github.com/millrace-streams/millrace/internal/cell"
)

// MaxDepth limits the nesting of objects and arrays.
const MaxDepth = 10_000

// A scanner reads the tokens of JSON. At a syntax error it jumps to the end of
// the text, which ends every loop, so its callers need not check each step.
type scanner struct {
	text   string
	at     int
	depth  int
	syntax *syntaxError // the first

	// skipped is the last value that was scanned again after a misfit. Each
	// enclosing value may be too, and jumps over it.
	skipped span

	nans []int // where skip has met NaN
}

type span struct{ start, end int }

func (s *scanner) reset(text string) {
	s.text, s.at, s.depth, s.syntax, s.skipped, s.nans = text, 0, 0, nil, span{}, s.nans[:0]
}

func (s *scanner) fail(problem string) {
	if s.syntax == nil {
		if s.at >= len(s.text) {
			problem = "unexpected end of JSON"
		}
		s.syntax = newSyntaxError(s.text, s.at, problem)
	}
	s.at = len(s.text)
}

// peek returns the first byte of the next token, or 0 at the end.
func (s *scanner) peek() byte {
	for ; s.at < len(s.text); s.at++ {
		if c := s.text[s.at]; c > ' ' || c != ' ' && c != '\n' && c != '\t' && c != '\r' {
			return c
		}
	}
	return 0
}

// enter moves past an opening bracket, and reports whether an element follows.
// If not, it moves past the closing one too.
func (s *scanner) enter(closing byte) bool {
	if s.depth == MaxDepth {
		s.fail(fmt.Sprintf("the depth of nesting exceeds the limit of %d", MaxDepth))
		return false
	}
	if s.at++; s.peek() == closing {
		s.at++
		return false
	}
	s.depth++
	return true
}

// next is like enter, after an element.
func (s *scanner) next(closing byte) bool {
	switch s.peek() {
	case ',':
		s.at++
		return true
	case closing:
		s.at++
	default:
		s.fail("expected a comma or " + string(closing))
	}
	s.depth--
	return false
}

// key returns a member's name as it is written, and moves to its value.
func (s *scanner) key() (raw string, escaped bool) {
	if s.peek() != '"' {
		s.fail("expected a name in double quotes")
		return "", false
	}
	if raw, escaped = s.quoted(); s.peek() != ':' {
		s.fail("expected a colon")
		return "", false
	}
	s.at++
	return raw, escaped
}

// word moves past a literal, if it is next.
func (s *scanner) word(literal string) bool {
	if !strings.HasPrefix(s.text[s.at:], literal) {
		return false
	}
	s.at += len(literal)
	return true
}

// null moves past null, or NaN, which is how Python writes a missing number.
func (s *scanner) null() bool {
	c := s.peek()
	return c == 'n' && s.word("null") || c == 'N' && s.word("NaN")
}

func startsNumber(c byte) bool { return c-'0' <= 9 || c == '-' }

// number moves past a number, and returns its text.
func (s *scanner) number() string {
	text, start := s.text, s.at
	i := start
	if i < len(text) && text[i] == '-' {
		i++
	}
	end := afterDigits(text, i)
	if end > i && text[i] == '0' {
		end = i + 1
	}
	if end > i && end < len(text) && text[end] == '.' {
		i = end + 1
		end = afterDigits(text, i)
	}
	if end > i && end < len(text) && (text[end] == 'e' || text[end] == 'E') {
		if i = end + 1; i < len(text) && (text[i] == '+' || text[i] == '-') {
			i++
		}
		end = afterDigits(text, i)
	}
	if s.at = end; end == i {
		s.fail("expected a digit")
	}
	return text[start:end]
}

func afterDigits(text string, i int) int {
	_, end := cell.Digits(text, i)
	return end
}

// skip moves past a value, and checks only its syntax.
func (s *scanner) skip() {
	switch c := s.peek(); {
	case c == '"':
		s.quoted()
	case startsNumber(c):
		s.number()
	case s.at == s.skipped.start && s.skipped.end > 0:
		s.at = s.skipped.end
	case c == '{':
		for more := s.enter('}'); more; more = s.next('}') {
			s.key()
			s.skip()
		}
	case c == '[':
		for more := s.enter(']'); more; more = s.next(']') {
			s.skip()
		}
	case s.word("null"), s.word("true"), s.word("false"):
	case s.word("NaN"):
		s.nans = append(s.nans, s.at-len("NaN"))
	default:
		s.fail("expected a value")
	}
}

// skipAgain moves past a value that decoding has left half-way.
func (s *scanner) skipAgain(start, depth int) {
	s.at, s.depth = start, depth
	s.peek()
	start = s.at
	s.skip()
	s.skipped = span{start, s.at}
}

// raw moves past a value, and returns a copy of it with null for each NaN.
func (s *scanner) raw() []byte {
	s.peek()
	from := s.at
	s.nans = s.nans[:0]
	s.skip()
	value := make([]byte, 0, s.at-from+len(s.nans))
	for _, at := range s.nans {
		value, from = append(append(value, s.text[from:at]...), "null"...), at+len("NaN")
	}
	return append(value, s.text[from:s.at]...)
}

// end checks that nothing follows the value.
func (s *scanner) end() {
	if s.peek(); s.at < len(s.text) {
		s.fail("text follows the value")
	}
}
