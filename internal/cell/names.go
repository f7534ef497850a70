package cell

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// FoldName returns what is left of a name without its case, spaces, hyphens and
// underscores.
func FoldName(name string) string { return string(AppendFolded(nil, name)) }

// AppendFolded appends what [FoldName] returns.
func AppendFolded(dst []byte, name string) []byte {
	for _, r := range name {
		switch {
		case r >= 'a' && r <= 'z':
			dst = append(dst, byte(r))
		case r != '_' && r != '-' && r != '\ufeff' && !unicode.IsSpace(r):
			dst = utf8.AppendRune(dst, unicode.ToLower(r))
		}
	}
	return dst
}

// Excerpt quotes users' text for an error message, shortened if it is long.
func Excerpt(text string) string {
	const limit = 200
	if len(text) > limit {
		return fmt.Sprintf("%q...", text[:limit])
	}
	return fmt.Sprintf("%q", text)
}

// ListNames quotes the first names of a list for an error message.
func ListNames(names []string) string {
	const limit = 50
	var quoted []string
	for _, name := range names[:min(len(names), limit)] {
		quoted = append(quoted, Excerpt(name))
	}
	if len(names) > limit {
		quoted = append(quoted, "...")
	}
	return strings.Join(quoted, ", ")
}
