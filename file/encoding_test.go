package file

import (
	"errors"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/unicode"

	"github.com/millrace-streams/millrace/local"
)

var (
	utf16LE   = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	encodings = map[string]encoding.Encoding{"windows-1252": charmap.Windows1252}
)

func encoded(t *testing.T, enc encoding.Encoding, text string) string {
	out, err := enc.NewEncoder().String(text)
	check(t, err)
	return out
}

func TestEncodingIsTheOptionOrTheByteOrderMark(t *testing.T) {
	for _, c := range []struct {
		written, option encoding.Encoding
		name            string
	}{
		{charmap.KOI8R, charmap.KOI8R, "Зоя"},
		{japanese.ShiftJIS, japanese.ShiftJIS, "ポ表"}, // their second bytes are | and \
		{utf16LE, utf16LE, "Zoë"},
		{charmap.Windows1252, charmap.Windows1252, "Ã©"}, // also valid as UTF-8
		{unicode.UTF16(unicode.BigEndian, unicode.UseBOM), charmap.Windows1252, "Зоя"},
		{unicode.UTF8BOM, charmap.Windows1252, "Zoë\ufffd"},
		{unicode.UTF8, unicode.UTF8, "Zoë\ufffd"},
	} {
		content := encoded(t, c.written, "name,n\n"+c.name+",1\nb,2\n")
		for _, content := range []string{content, gzipped(t, content)} {
			s := CSV[item](tempFile(t, content), Options{Encoding: c.option})
			equal(t, values(t, readAll(t, s)), []item{{c.name, 1}, {"b", 2}})
			resumesAnywhere(t, s)
		}
	}
	whole := gzipped(t, "name,n\nZo\xeb,1\n")
	_, _, err := readFrom(t, CSV[item](tempFile(t, whole[:len(whole)-4]), Options{Encoding: charmap.Windows1252}), "in", "", 8)
	wantError(t, err, "damaged or incomplete")
}

func TestBytesThatDoNotFitMakeABadRow(t *testing.T) {
	const next = `{"name":"b","n":2}`
	wide := func(text string) string { return encoded(t, utf16LE, text) }
	for _, c := range []struct {
		format  func(string, ...Options) local.Source[item]
		content string
		option  encoding.Encoding
	}{
		{CSV[item], "name,n\nZo\xeb,1\nb,2\n", nil},
		{CSV[item], "name,n\na,1\xa0000\nb,2\n", nil},
		{CSV[item], "name,n\na\x81,1\nb,2\n", charmap.Windows1252},
		{CSV[item], wide("\ufeffname,n\na") + "\x00\xd8" + wide("a,1\nb,2\n"), nil},
		{JSONLines[item], "{\"name\":\"\xeb\",\"n\":1}\n" + next, nil},
		{JSONLines[item], "[{\"name\":\"\xff\",\"n\":1}," + next + "]", japanese.ShiftJIS},
	} {
		rows := readAll(t, c.format(tempFile(t, c.content), Options{Encoding: c.option}))
		wantError(t, rows[0].Err, "file.Options.Encoding")
		equal(t, values(t, rows[1:]), []item{{"b", 2}})
	}
	_, _, err := readFrom(t, CSV[item](tempFile(t, wide("name,n\na,1\n"))), "in", "", 8)
	wantError(t, err, "file.Options.Encoding")
	wantError(t, readAll(t, JSONLines[item](tempFile(t, wide(next))))[0].Err, "file.Options.Encoding")
}

// The first release guessed each of these encodings, and saved these positions after the first row.
func TestPositionsInGuessedEncodings(t *testing.T) {
	const (
		csvText, csvPosition   = "name,n\nZoë,1\nRené,2\n", "v1 offset=14 line=3 cut=false xxh64=57c6b5029d9c3463"
		jsonText, jsonPosition = `{"name":"Zoë","n":1}` + "\n" + `{"name":"René","n":2}` + "\n", "v1 offset=22 line=2 cut=false xxh64=74c7ea709f85ff35"
	)
	for _, c := range []struct {
		text         string
		right, wrong encoding.Encoding
	}{
		{csvText, charmap.Windows1252, nil},
		{csvText, unicode.UTF8, charmap.Windows1252},
		{csvText, utf16LE, nil},
		{jsonText, utf16LE, charmap.Windows1252},
	} {
		format, position := CSV[item], csvPosition
		if strings.HasPrefix(c.text, "{") {
			format, position = JSONLines[item], jsonPosition
		}
		path := tempFile(t, encoded(t, c.right, c.text))
		_, _, err := readFrom(t, format(path, Options{Encoding: c.wrong}), "in", position, 8)
		equal(t, errors.Is(err, local.ErrInputChanged), true)
		wantError(t, err, "file.Options.Encoding")

		for _, remedied := range []local.Source[item]{format(path, Options{Encoding: c.right}), format(tempFile(t, c.text))} {
			rows, _, err := readFrom(t, remedied, "in", position, 8)
			check(t, err)
			equal(t, values(t, rows), []item{{"René", 2}})
		}
	}
}
