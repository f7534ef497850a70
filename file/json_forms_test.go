package file

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/local"
)

func TestJSONForms(t *testing.T) {
	const a, b = `{"name":"Zoë","n":1}`, `{"name":"]\"},\\","n":-2}`
	const indented = "{\n  \"name\": \"Zoë\",\n  \"n\": 1\n}"
	for name, content := range map[string]string{
		"array":          "[" + a + "," + b + "]",
		"indented array": "\ufeff\n[\n  " + indented + ",\n  " + b + "\n]\n",
		"crlf":           strings.ReplaceAll("[\n"+indented+",\n"+b+",\n]\n", "\n", "\r\n"),
		"pages":          "[" + a + "]\n[]\n[" + b + "]\n",
		"indented":       indented + "\n" + b,
		"gzip":           gzipped(t, "["+a+","+b+"]"),
		"utf-16":         utf16Text(t, unicode.LittleEndian, "["+a+","+b+"]"),
		"windows-1252":   strings.ReplaceAll("["+a+","+b+"]", "ë", "\xeb"),
		"python":         `{"name":"Zoë","n":1,"NaN":[NaN]}` + "\n" + b,
		"spellings":      `{" N_a-me":"Zoë","n":"1"}` + "\n" + `{"_n":7,"n":-2.0,"name":"]\"},\\"}`,
	} {
		t.Run(name, func(t *testing.T) {
			s := JSONLines[item](tempFile(t, content), Options{Encoding: encodings[name]})
			equal(t, values(t, readAll(t, s)), []item{{"Zoë", 1}, {`]"},\`, -2}})
			resumesAnywhere(t, s)
		})
	}
	equal(t, values(t, readAll(t, JSONLines[string](tempFile(t, `["a, b",2 ]`)))), []string{"a, b", "2"})
	equal(t, len(readAll(t, JSONLines[item](tempFile(t, " [ ] ")))), 0)

	rows := readAll(t, JSONLines[item](tempFile(t, "[INFO] started\n"+a)))
	equal(t, []bool{rows[0].Err == nil, rows[1].Err == nil}, []bool{false, true})
}

func TestArrayLongerThanARow(t *testing.T) {
	name := strings.Repeat(`\\`, 50_001)
	n := maxRecordBytes/len(name) + 2
	path := tempFile(t, "["+strings.Repeat(`{"name":"`+name+`","n":1},`, n)+"]")
	equal(t, drain(t, JSONLines[item](path), path, make([]local.Row[item], 64)), n)
}

func TestBadRowInAnArray(t *testing.T) {
	const before = "[\n" + `{"name":"a","n":1}`
	rows, positions, err := readFrom(t, JSONLines[item](tempFile(t, before+",\n"+`{"name":"b"},`+"\n"+`{"name":"c","n":3}]`)), "in", "", 8)
	check(t, err)
	wantError(t, rows[1].Err, "row at byte 22", `field "n" is missing`)
	equal(t, fmt.Sprint(rows[1].Offset, rows[1].Raw), `3{"name":"b"}`)
	equal(t, rows[2].Value, item{"c", 3})
	for after, want := range map[string][]item{"]": nil, `, {"name":"b","n":2}]`: {{"b", 2}}} {
		rest, _, err := readFrom(t, JSONLines[item](tempFile(t, before+after)), "in", positions[0], 8)
		check(t, err)
		equal(t, values(t, rest), want)
	}
}

func TestBrokenArrayStopsTheJob(t *testing.T) {
	for rest, message := range map[string]string{
		"":                                     "ends before the ]",
		`,{"name":"b"`:                         "cut short",
		`,{"name":"b",{"name":"c","n":3}]`:     "do not match",
		",{\"name\":\"b},\n{}]":                "no closing quote",
		`] {"name":"b","n":2}`:                 "text follows",
		`,{"x":` + strings.Repeat("[", 10_001): "nesting",
	} {
		rows, _, err := readFrom(t, JSONLines[item](tempFile(t, `[{"name":"a","n":1}`+rest)), "in", "", 8)
		wantError(t, err, "line 1", message)
		equal(t, values(t, rows), []item{{"a", 1}})
	}
}

func TestEndlessElementIsRefusedUnread(t *testing.T) {
	path := tempFile(t, `[{"name":"`)
	check(t, os.Truncate(path, 4*maxRecordBytes))
	r, err := JSONLines[item](path).Open(t.Context(), "in", "")
	check(t, err)
	_, err = r.Read(t.Context(), make([]local.Row[item], 1))
	wantError(t, err, "16 MiB")
	equal(t, errors.Is(scannerOf(r).Err, io.EOF), false)
	check(t, r.Close())
}

type spelled struct {
	At     time.Time                    `json:"at,omitzero"`
	Seen   []time.Time                  `json:"seen"`
	DoneAt millrace.Optional[time.Time] `json:"done_at"`
	Price  millrace.Optional[float64]   `json:"price"`
	Paid   bool                         `json:"paid,omitzero"`
	ID     int64                        `json:"id,string,omitzero"`
}

func TestJSONSpellings(t *testing.T) {
	at := time.Date(2024, 1, 2, 3, 4, 5, 0, time.UTC)
	read := func(row string, o Options) local.Row[spelled] {
		return readAll(t, JSONLines[spelled](tempFile(t, row), o))[0]
	}
	for row, want := range map[string]spelled{
		`{"at":1704164645,"id":"9007199254740993"}`:                  {At: at, ID: 9007199254740993},
		`{"at":"1704164645000","paid":"yes"}`:                        {At: at, Paid: true},
		`{"seen":[1704164645.0, "2024-01-02 03:04:05 UTC"]}`:         {Seen: []time.Time{at, at}},
		`{"price":NaN,"paid":true}`:                                  {Paid: true},
		`{"doneAt":"2024-01-02T03:04:05Z"}`:                          {DoneAt: millrace.Some(at)},
		`{"Done At":1704164645000000,"price":1.125}`:                 {DoneAt: millrace.Some(at), Price: millrace.Some(1.125)},
		`{"at":"","done_at":"NA","price":"1,234.5","paid":1,"x":[]}`: {Price: millrace.Some(1234.5), Paid: true},
	} {
		equal(t, read(row, Options{}), local.Row[spelled]{Value: want, Offset: 1, Raw: row})
	}
	for row, message := range map[string]string{
		`{"at":"2024-01-02 03:04:05"}`:     "Options.Zone",
		`{"seen":["02/01/2024 03:04:05"]}`: `field "seen.0", value "02/01/2024 03:04:05": dates like this`,
		`{"at":0}`:                         "Options.TimeLayout",
		`{"seen":[""]}`:                    "the value is missing",
		`{"price":"1,234"}`:                "Options.Decimal",
		`{"doneAt":null,"done-at":null}`:   "appears twice",
	} {
		wantError(t, read(row, Options{}).Err, message)
	}
	settled := read(`{"at":"02/01/2024 03:04:05","price":"1,234"}`, Options{TimeLayout: "2/1/2006 15:04:05", Zone: time.UTC, Decimal: ','})
	equal(t, settled.Value, spelled{At: at, Price: millrace.Some(1.234)})
}

// FuzzJSONLayouts checks that any text can be read to an end or an error, and
// resumed, and that a valid array gives its elements.
func FuzzJSONLayouts(f *testing.F) {
	for _, seed := range []string{`[{"a":"]\""},{"a":[{}]} ]`, "{\n\"a\":1}{\"a\":NaN}", `[1,"a",null][`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, content string) {
		s := JSONLines[map[string]any](tempFile(t, content))
		rows, _, err := readFrom(t, s, "in", "", 2)
		if err == nil {
			resumesAnywhere(t, s)
		}
		var elements []json.RawMessage
		if json.Unmarshal([]byte(content), &elements) != nil || elements == nil {
			return
		}
		check(t, err)
		equal(t, len(rows), len(elements))
		for i, row := range rows {
			equal(t, row.Raw, string(elements[i]))
		}
	})
}
