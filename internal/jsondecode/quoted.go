package jsondecode

import (
	"encoding/binary"
	"math/bits"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
	"unsafe"
)

const (
	eachByte = 0x0101010101010101
	highBits = 0x80 * eachByte
)

// wordAt returns the eight bytes of text from i on, which must exist.
func wordAt(text string, i int) uint64 {
	return binary.LittleEndian.Uint64((*[8]byte)(unsafe.Add(unsafe.Pointer(unsafe.StringData(text)), i))[:])
}

// stops has the high bit of w's first quote, backslash or control character, and of
// none before it. Bytes beyond ASCII may have theirs too.
func stops(w uint64) uint64 {
	// Flipping one bit puts the quote next to the control characters.
	return (((w ^ 2*eachByte) - '!'*eachByte) | ((w ^ '\\'*eachByte) - eachByte)) & highBits
}

// plainEnd returns an index of text before which, from i on, there is only printable ASCII
// other than quotes and backslashes.
func plainEnd(text string, i int) int {
	for ; i+8 <= len(text); i += 8 {
		w := wordAt(text, i)
		if found := stops(w) | w&highBits; found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	if len(text) < 8 {
		return i
	}
	w := wordAt(text, len(text)-8) >> uint(8*(i+8-len(text))) // The zeros after it are stops.
	return i + bits.TrailingZeros64(stops(w)|w&highBits)/8
}

// quoted moves past a string, and returns what is between its quotes.
func (s *scanner) quoted() (raw string, escaped bool) {
	i := plainEnd(s.text, s.at+1)
	if i < len(s.text) && s.text[i] == '"' {
		raw, s.at = s.text[s.at+1:i], i+1
		return raw, false
	}
	return s.quotedFrom(i)
}

// quotedFrom is quoted for a string that is known to be plain ASCII only before i.
func (s *scanner) quotedFrom(i int) (raw string, escaped bool) {
	text, start := s.text, s.at+1
	var seen uint64 // has a high bit if a byte may be beyond ASCII
	for i < len(text) {
		if i+8 <= len(text) {
			w := wordAt(text, i)
			seen |= w
			found := stops(w) &^ w
			if found == 0 {
				i += 8
				continue
			}
			i += bits.TrailingZeros64(found) / 8
		}
		switch c := text[i]; {
		case c == '"':
			if raw, s.at = text[start:i], i+1; seen&highBits != 0 && !utf8.ValidString(raw) {
				s.at = start
				s.fail(notUTF8)
				return "", false
			}
			return raw, escaped
		case c >= ' ' && c != '\\':
			seen |= uint64(c)
			i++
		default:
			size := escapeSize(text[i:])
			if size == 0 {
				s.at = i
				s.fail("a string has a control character or a wrong escape")
				return "", false
			}
			escaped, i = true, i+size
		}
	}
	s.at = len(text)
	s.fail("")
	return "", false
}

const (
	escapes  = `"\/bfnrt`
	meanings = "\"\\/\b\f\n\r\t"
)

// escapeSize returns 0 unless text starts with an escape.
func escapeSize(text string) int {
	if len(text) >= 2 && text[0] == '\\' && strings.IndexByte(escapes, text[1]) >= 0 {
		return 2
	}
	if codeUnit(text) >= 0 {
		return len(`\u0000`)
	}
	return 0
}

// codeUnit returns the value of the \u escape that starts text, or -1.
func codeUnit(text string) rune {
	if len(text) >= len(`\u0000`) && text[:2] == `\u` {
		if n, err := strconv.ParseUint(text[2:6], 16, 16); err == nil {
			return rune(n)
		}
	}
	return -1
}

// unescape returns the meaning of what quoted has accepted. Half of a surrogate
// pair becomes U+FFFD, and the result is then not whole.
func unescape(raw string) (text string, whole bool) {
	var b strings.Builder
	b.Grow(len(raw))
	for whole = true; ; {
		i := strings.IndexByte(raw, '\\')
		if i < 0 {
			b.WriteString(raw)
			return b.String(), whole
		}
		b.WriteString(raw[:i])
		if raw[i+1] != 'u' {
			b.WriteByte(meanings[strings.IndexByte(escapes, raw[i+1])])
			raw = raw[i+2:]
			continue
		}
		r := codeUnit(raw[i:])
		if raw = raw[i+6:]; utf16.IsSurrogate(r) {
			if r = utf16.DecodeRune(r, codeUnit(raw)); r == utf8.RuneError {
				whole = false
			} else {
				raw = raw[6:]
			}
		}
		b.WriteRune(r)
	}
}

// bytesOf returns bytes that must not be changed.
func bytesOf(text string) []byte { return unsafe.Slice(unsafe.StringData(text), len(text)) }
