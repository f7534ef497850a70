package csv

import "strings"

// isFormula reports whether a spreadsheet would run text, once any apostrophes
// before it are gone. A sink adds one apostrophe to such text and a source
// removes one, so text that already starts with them survives too.
func isFormula(text string) bool {
	for text != "" && (text[0] == '\'' || text[0] == ' ') {
		text = text[1:]
	}
	if text == "" {
		return false
	}
	switch text[0] {
	case '=', '@', '\t', '\r':
		return true
	case '+', '-':
		return strings.Trim(text[1:], "0123456789.,") != ""
	}
	return false
}
