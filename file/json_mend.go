package file

import (
	"cmp"
	"encoding/json"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
	"unsafe"
)

// A walk goes through a row's JSON, and notes the edits that would make
// encoding/json read it as its writer meant.
type walk struct {
	cursor
	edits []edit

	// doubtful makes it look at times and numbers, which is needless in text that
	// has been decoded as it stands.
	doubtful bool

	options Options
	parsers map[reflect.Type]parser
}

// An edit replaces a part of the text.
type edit struct {
	start, end int
	with       string
}

func (w *walk) edited() string {
	slices.SortFunc(w.edits, func(a, b edit) int { return cmp.Compare(a.start, b.start) })
	var b strings.Builder
	b.Grow(len(w.text) + 32*len(w.edits))
	at := 0
	for _, e := range w.edits {
		b.WriteString(w.text[at:e.start])
		b.WriteString(e.with)
		at = e.end
	}
	b.WriteString(w.text[at:])
	return b.String()
}

// mend moves past a value of the plain type t, and reads it as a CSV cell if it
// is spelled otherwise than encoding/json wants.
func (w *walk) mend(t reflect.Type, optional bool) *shapeError {
	first, start := w.peek(), w.at
	token := strings.TrimSpace(w.skip())
	replace := func(with string) *shapeError {
		w.edits = append(w.edits, edit{start, start + len(token), with})
		return nil
	}
	number := first == '-' || first >= '0' && first <= '9'
	cell := token
	switch {
	case t.Kind() == reflect.String && number:
		return replace(`"` + token + `"`)
	case t.Kind() == reflect.String:
		return nil
	case first == '"':
		cell = strings.TrimSpace(unquote(token))
	case !number:
		return nil
	case t != timeType && t.Kind() != reflect.Bool:
		// Exports write 5 as 5.0. The point of a bare number is never in doubt.
		if whole, fraction, ok := strings.Cut(token, "."); ok && !reflect.Zero(t).CanFloat() && strings.Trim(fraction, "0") == "" {
			return replace(whole)
		}
		return nil
	}
	if meansMissing(cell) && optional {
		return replace("null")
	}
	if w.parsers[t] == nil {
		w.parsers[t], _ = valueParser(t, w.options)
	}
	value := reflect.New(t)
	err := w.parsers[t](value.UnsafePointer(), cell)
	if meansMissing(cell) {
		err = errNoValue
	}
	var plain []byte
	if err == nil {
		plain, err = plainJSON(t, value.UnsafePointer())
	}
	if err != nil {
		return &shapeError{problem: ", value " + excerpt(cell) + ": " + err.Error()}
	}
	return replace(string(plain))
}

func plainJSON(t reflect.Type, value unsafe.Pointer) ([]byte, error) {
	if t != timeType {
		return json.Marshal(reflect.NewAt(t, value).Interface())
	}
	text, err := formatTime(append(make([]byte, 0, len(time.RFC3339Nano)+2), '"'), value)
	return append(text, '"'), err
}

// rename makes the key that starts at an offset the name of a field.
func (w *walk) rename(start int, name string) {
	w.at = start
	w.skipString()
	w.edits = append(w.edits, edit{start, w.at, strconv.Quote(name)})
	w.at = start
}

// nullNaN makes null of each bare NaN, which is how Python writes a missing number.
func nullNaN(text string) string {
	w := walk{cursor: cursor{text: text}}
	for w.at < len(text) {
		if text[w.at] == '"' {
			w.skipString()
			continue
		}
		if strings.HasPrefix(text[w.at:], "NaN") {
			w.edits = append(w.edits, edit{w.at, w.at + len("NaN"), "null"})
			w.at += len("NaN")
			continue
		}
		w.at++
	}
	return w.edited()
}

// foldsTo reports whether foldName(name) is folded, without allocating.
func foldsTo(name, folded string) bool {
	for _, r := range name {
		if isFiller(r) {
			continue
		}
		want, size := utf8.DecodeRuneInString(folded)
		if size == 0 || unicode.ToLower(r) != want {
			return false
		}
		folded = folded[size:]
	}
	return folded == ""
}
