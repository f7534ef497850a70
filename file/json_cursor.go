package file

import (
	"encoding/json"
	"strings"
)

// A cursor walks JSON text that is known to be valid.
type cursor struct {
	text string
	at   int
}

// peek returns the first byte of the next token, or 0 at the end.
func (c *cursor) peek() byte {
	for ; c.at < len(c.text); c.at++ {
		if b := c.text[c.at]; b > ' ' {
			return b
		}
	}
	return 0
}

// next moves past an opening bracket or a comma to the next element, and
// reports whether there is one. If not, it moves past the closing bracket.
func (c *cursor) next() bool {
	b := c.peek()
	if b != '}' && b != ']' && b != 0 {
		c.at++
		if b = c.peek(); b != '}' && b != ']' && b != 0 {
			return true
		}
	}
	c.at++
	return false
}

// key returns a member's name, and moves to its value.
func (c *cursor) key() string {
	start := c.at
	escaped := c.skipString()
	quoted := c.text[start:c.at]
	c.peek()
	c.at++
	if escaped {
		return unquote(quoted)
	}
	return strings.TrimSuffix(quoted[1:], `"`)
}

func unquote(quoted string) string {
	if strings.Contains(quoted, `\`) {
		var text string
		if json.Unmarshal([]byte(quoted), &text) == nil {
			return text
		}
	}
	return strings.TrimSuffix(quoted[1:], `"`)
}

func (c *cursor) skipString() (escaped bool) {
	text := c.text
	for i := c.at + 1; i < len(text); i++ {
		switch text[i] {
		case '"':
			c.at = i + 1
			return escaped
		case '\\':
			escaped = true
			i++
		}
	}
	c.at = len(text)
	return escaped
}

// skip moves past a value, and returns its text.
func (c *cursor) skip() string {
	c.peek()
	start := min(c.at, len(c.text))
	for depth := 0; c.at < len(c.text); {
		switch c.text[c.at] {
		case '"':
			c.skipString()
			continue
		case '{', '[':
			depth++
		case ',', ' ':
			if depth == 0 {
				return c.text[start:c.at]
			}
		case '}', ']':
			if depth--; depth < 0 {
				return c.text[start:c.at]
			}
		}
		c.at++
	}
	return c.text[start:]
}
