package file

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"
	"unsafe"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/local"
)

type order struct {
	item
	At     time.Time               `json:"at,omitzero"`
	Best   millrace.Optional[item] `json:"best"`
	Parts  []order                 `json:"parts"`
	Counts map[string]int          `json:"counts"`
}

func TestJSONLines(t *testing.T) {
	const first, second = `{"x":[{"n":"]\""}], "N" : 1 ,"n\u0061me":"a","best":null}`, `{"name":"b\n","n":2,"parts":[{"name":"c","n":3}]}`
	content := "\ufeff" + first + "\r\n \r\n" + second
	for _, content := range []string{content, gzipped(t, content)} {
		s := JSONLines[order](tempFile(t, content))
		equal(t, readAll(t, s), []local.Row[order]{
			{Value: order{item: item{"a", 1}}, Offset: 1, Raw: first},
			{Value: order{item: item{"b\n", 2}, Parts: []order{{item: item{"c", 3}}}}, Offset: 3, Raw: second},
		})
		resumesAnywhere(t, s)
	}
	equal(t, values(t, readAll(t, JSONLines[[]int](tempFile(t, "[1,2]\n[]\n")))), [][]int{{1, 2}, {}})
}

var badJSON = map[string]string{
	` null`:                                "the row is null",
	`7`:                                    "a JSON number does not fit",
	`{"name":"é","n":1} x`:                 `column 20, at "x"`,
	`{"name":"a","n":1}{}`:                 "column 19",
	"{\"name\":\"a\",\"n\":1}\x00x":        "column 19",
	`{"name":"a","n":`:                     "unexpected end",
	`{"name":"a","n":"x"}`:                 `field "n", value "x": not a whole number`,
	`{"name":"a","n":1.5}`:                 `value "1.5"`,
	`{"name":"","n":99999999999999999999}`: "does not fit int",
	`{"name":"a","n":1,"at":"noon"}`:       `field "at", value "noon"`,
	`{"name":"a","count":1}`:               `field "n" is missing among ["name", "count"]`,
	`{"name":"NaN","n":NaN}`:               `field "n" is null`,
	`{"name":"a","n":null}`:                `field "n" is null`,
	`{"name":"a","n":1,"n":2}`:             `field "n" appears twice`,
	`{"best":{"name":"b"}}`:                `field "best.n" is missing`,
	`{"parts":[{"name":"b","n":1},{}]}`:    `field "parts.1.name" is missing`,
	`{"counts":{"k":null}}`:                `field "counts.k" is null`,
	"{\"name\":\"\xeb\",\"n\":1}":          "not UTF-8",
}

func TestJSONBadRows(t *testing.T) {
	const good = `{"name":"a","n":1}`
	deep := `{"name":"a","n":1,"x":` + strings.Repeat("[", 20000) + strings.Repeat("]", 20000) + "}"
	try := func(raw, message string) {
		rows := readAll(t, JSONLines[order](tempFile(t, good+"\n"+raw+"\n"+good)))
		equal(t, len(rows), 3)
		wantError(t, rows[1].Err, message)
		equal(t, rows[1].Raw, raw)
		equal(t, rows[2], local.Row[order]{Value: order{item: item{"a", 1}}, Offset: 3, Raw: good})
	}
	for raw, message := range badJSON {
		try(raw, message)
	}
	try(deep, "depth")
}

// State weighs a string by its length, so one must not keep a much longer row alive.
func TestShortStringsAreNotCutFromTheirRows(t *testing.T) {
	var content strings.Builder
	var want []item
	for i := range 2000 {
		// Rows are mostly their names in the first half, and mostly padding in the second.
		name, padding := strings.Repeat(strconv.Itoa(i), 100), ""
		if i >= 1000 {
			name, padding = strconv.Itoa(i), name
		}
		fmt.Fprintf(&content, `{"name":%q,"padding":%q,"n":%d}`+"\n", name, padding, i)
		want = append(want, item{name, i})
	}
	rows := readAll(t, JSONLines[item](tempFile(t, content.String())))
	equal(t, values(t, rows), want)
	var raw strings.Builder
	var cut [2]int
	for i, row := range rows {
		raw.WriteString(row.Raw + "\n")
		if unsafe.StringData(row.Value.Name) == unsafe.StringData(row.Raw[len(`{"name":"`):]) {
			cut[i/1000]++
		}
	}
	equal(t, raw.String(), content.String())
	equal(t, cut, [2]int{999, 1}) // Each row goes by the one before.
}
