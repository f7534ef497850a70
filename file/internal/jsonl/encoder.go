package jsonl

import (
	"errors"
	"unicode/utf8"

	"github.com/goccy/go-json"
)

// Invalid UTF-8 is left as it is, to be refused and not replaced.
var verbatim = []json.EncodeOptionFunc{json.DisableHTMLEscape(), json.DisableNormalizeUTF8()}

// Append appends a row, given a pointer to it, and its line break.
func Append(dst []byte, row any) ([]byte, error) {
	text, err := json.MarshalWithOption(row, verbatim...)
	switch {
	case err != nil:
		return nil, err
	case string(text) == "null":
		return nil, errors.New("the row is null; filter such rows out, or wrap them in a struct")
	case !utf8.Valid(text):
		return nil, errors.New("a string is not UTF-8; keep binary data in a []byte")
	}
	return append(append(dst, text...), '\n'), nil
}
