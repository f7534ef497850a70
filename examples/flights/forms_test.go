package main

import (
	"cmp"
	"encoding/csv"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
)

// A sheet is a header and its rows.
type sheet [][]string

// with returns the sheet with each cell changed, given the name of its column.
func (s sheet) with(change func(column, cell string) string) sheet {
	changed := sheet{s[0]}
	for _, row := range s[1:] {
		row = slices.Clone(row)
		for i := range row {
			row[i] = change(s[0][i], row[i])
		}
		changed = append(changed, row)
	}
	return changed
}

func (s sheet) withTimes(spell func(time.Time) string) sheet {
	return s.with(func(column, cell string) string {
		if column != "scheduled" && column != "time" {
			return cell
		}
		return spell(must(time.Parse(time.RFC3339, cell)))
	})
}

func (s sheet) csv(delimiter rune) string {
	var text strings.Builder
	w := csv.NewWriter(&text)
	w.Comma = delimiter
	if err := w.WriteAll(s); err != nil {
		panic(err)
	}
	return text.String()
}

func (s sheet) objects() (objects []string) {
	for _, row := range s[1:] {
		object := map[string]any{}
		for i, cell := range row {
			if object[s[0][i]] = cell; isMeasure(s[0][i]) {
				object[s[0][i]] = json.RawMessage(cmp.Or(cell, "null"))
			}
		}
		objects = append(objects, string(must(json.Marshal(object))))
	}
	return objects
}

func isMeasure(column string) bool { return strings.Contains(column, "_") }

// Each form is stopped half way, so it is also resumed from a checkpoint.
func TestEveryFormGivesTheSameResults(t *testing.T) {
	plain := generatedWeek(t)
	rewrite(t, plain.flights, []string{strings.ReplaceAll(strings.Join(readLines(plain.flights), "\n"), "BOS", "BØS")})
	want := plain.want(t)
	spelled := func(layout string) func(sheet) string {
		return func(s sheet) string {
			return s.withTimes(func(t time.Time) string { return t.Format(layout) }).csv(',')
		}
	}
	for name, form := range map[string]struct {
		write func(sheet) string
		flags []string
	}{
		"bom and crlf.csv": {write: func(s sheet) string { return "\ufeff" + strings.ReplaceAll(s.csv(','), "\n", "\r\n") }},
		"utf-16 and tabs.csv": {write: func(s sheet) string {
			return must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(s.csv('\t')))
		}},
		"windows-1252.csv":                  {func(s sheet) string { return must(charmap.Windows1252.NewEncoder().String(s.csv(','))) }, []string{"--windows-1252"}},
		"semicolons and decimal commas.csv": {write: func(s sheet) string { return strings.ReplaceAll(s.csv(';'), ".", ",") }},
		"title and blank rows.csv": {write: func(s sheet) string {
			return "Export of the week\n\n" + strings.ReplaceAll(s.csv(','), "\n", "\n,,\n\n")
		}},
		"other headers and line breaks.csv": {write: func(s sheet) string {
			var other sheet
			for _, row := range s {
				row = append(slices.Clone(row), "a \"note\",\nin two lines")
				slices.Reverse(row)
				other = append(other, row)
			}
			for i, column := range other[0] {
				other[0][i] = strings.ToUpper(strings.ReplaceAll(column, "_", " "))
			}
			return other.csv(',')
		}},
		"NA.csv": {write: func(s sheet) string {
			return s.with(func(_, cell string) string { return cmp.Or(cell, "NA") }).csv(',')
		}},
		"epoch.csv": {write: func(s sheet) string {
			return s.withTimes(func(t time.Time) string { return strconv.FormatInt(t.UnixMilli(), 10) }).csv(',')
		}},
		"month names.csv": {spelled("Jan 2, 2006 3:04 PM"), []string{"--zone=UTC"}},
		"day first.csv":   {spelled("02/01/2006 15:04"), []string{"--zone=UTC", "--time-layout=2/1/2006 15:04"}},
		"lines.jsonl":     {write: func(s sheet) string { return strings.Join(s.objects(), "\n") }},
		"array.json":      {write: func(s sheet) string { return "[" + strings.Join(s.objects(), ",") + "]" }},
	} {
		t.Run(name, func(t *testing.T) {
			f := plain.afresh(t)
			for _, path := range []*string{&f.flights, &f.weather} {
				rows := must(csv.NewReader(strings.NewReader(string(must(os.ReadFile(*path))))).ReadAll())
				*path = filepath.Join(t.TempDir(), name)
				if err := os.WriteFile(*path, []byte(form.write(rows)), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			succeed(t, append(f.args("--stop-after=3000", "--savepoint", filepath.Join(t.TempDir(), "unused")), form.flags...)...)
			if got := len(committed(t, f.out).hourly); got >= len(want.hourly) {
				t.Fatalf("it stopped with all %d hourly rows", got)
			}
			mustContain(t, succeed(t, f.args(form.flags...)...), "Resumed")
			committed(t, f.out).mustEqual(t, want)
		})
	}
}
