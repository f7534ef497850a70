package file

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/millrace-streams/millrace/local"
)

func TestPartitions(t *testing.T) {
	root := t.TempDir()
	t.Chdir(root)
	for _, name := range []string{"d/a.csv", "d/b.csv", "d/.b.csv", "d/sub.csv/c.csv", "e[1]/x[2].csv", "e[1]/x2.csv"} {
		put(t, name, "name,n\n"+name+",1\n")
	}
	for pattern, want := range map[string][]string{
		"d/a.csv":         {"a.csv"},
		"./d/*.csv":       {"a.csv", "b.csv"},
		root + "/d/*.csv": {"a.csv", "b.csv"},
		"*/*/c.csv":       {"d/sub.csv/c.csv"},
		"d/../d/[a].csv":  {"a.csv"},
		"e[1]/x[2].csv":   {"x[2].csv"},
		"e[1]/*.csv":      {"x2.csv", "x[2].csv"},
	} {
		s := CSV[item](pattern)
		got, err := s.Partitions(t.Context())
		check(t, err)
		equal(t, got, want)
		for i, v := range values(t, readAll(t, s)) {
			equal(t, strings.HasSuffix(v.Name, want[i]), true)
		}
	}
	equal(t, CSV[item]("d/*.csv").(local.Locator).Locate("b.csv", 7), filepath.Join("d", "b.csv")+", line 7")
	for pattern, message := range map[string]string{
		"d/z.csv": "check the path", "d/*.tsv": "no file matches", "z/*": "no file matches", "d": "is a directory", "d/[": "syntax",
	} {
		_, err := CSV[item](pattern).Partitions(t.Context())
		wantError(t, err, message)
	}
}

func TestResumeAfterAnEdit(t *testing.T) {
	const read = "name,n\na,1\nb,2"
	for _, c := range []struct {
		name, before, after string
		want                []item
		changed             bool
	}{
		{name: "untouched", before: read, after: read},
		{name: "appended", before: read + "\n", after: read + "\nc,3\n", want: []item{{"c", 3}}},
		{name: "line ended", before: read, after: read + "\r\nc,3\n", want: []item{{"c", 3}}},
		{name: "corrected", before: read + "\nc,x\nd,4\n", after: read + "\nc,3\nd,4\n", want: []item{{"c", 3}, {"d", 4}}},
		{name: "deleted with a blank", before: read + "\n\nc,x\nd,4\n", after: read + "\nd,4\n", want: []item{{"d", 4}}},
		{name: "line grown", before: read, after: read + "5\n", changed: true},
		{name: "row changed", before: read, after: "name,n\na,7\nb,2", changed: true},
		{name: "header changed", before: read, after: "nome,n\na,1\nb,2", changed: true},
		{name: "shorter", before: read, after: "name,n\na,1\n", changed: true},
		{name: "emptied", before: read, after: "", changed: true},
	} {
		t.Run(c.name, func(t *testing.T) {
			for _, pack := range []func(testing.TB, string) string{gzipped, func(_ testing.TB, s string) string { return s }} {
				_, positions, err := readFrom(t, CSV[item](tempFile(t, pack(t, c.before))), "in", "", 100)
				check(t, err)
				rest, _, err := readFrom(t, CSV[item](tempFile(t, pack(t, c.after))), "in", positions[1], 100)
				if c.changed {
					equal(t, errors.Is(err, local.ErrInputChanged), true)
					continue
				}
				check(t, err)
				equal(t, values(t, rest), c.want)
				if len(rest) > 0 {
					equal(t, rest[0].Offset, 4)
				}
			}
		})
	}
}

func TestRowsThatMayBeEditedAreReadAlone(t *testing.T) {
	_, p, err := readFrom(t, CSV[item](tempFile(t, "name,n\na,1\nb,2\nc,x\nd,4\ne,5")), "in", "", 100)
	check(t, err)
	equal(t, []bool{p[0] == p[1], p[1] == p[2], p[2] == p[3], p[3] == p[4]}, []bool{true, false, false, false})
}

func TestEmptyFileThatFillsLater(t *testing.T) {
	path := tempFile(t, "\n")
	r, err := CSV[item](path).Open(t.Context(), "in", "")
	check(t, err)
	position := r.Position()
	check(t, r.Close())
	rows, _, err := readFrom(t, CSV[item](put(t, path, "\nname,n\na,1\n")), "in", position, 1)
	check(t, err)
	equal(t, values(t, rows), []item{{"a", 1}})
}

func TestForeignPositions(t *testing.T) {
	for position, message := range map[string]string{"v2 other": "format version 2", "17": "not that of a file"} {
		_, err := CSV[item](tempFile(t, "name,n\n")).Open(t.Context(), "in", position)
		wantError(t, err, message)
	}
}

func TestRecordLimit(t *testing.T) {
	longest := strings.Repeat("x", maxRecordBytes-2) + ",1"
	s := CSV[item](tempFile(t, "name,n\n"+longest+"\r\nx"+longest+"\nb,2\n"))
	rows, positions, err := readFrom(t, s, "in", "", 8)
	check(t, err)
	check(t, rows[0].Err)
	wantError(t, rows[1].Err, "16 MiB")
	want := []local.Row[item]{{Value: item{"b", 2}, Offset: 4, Raw: "b,2"}}
	equal(t, rows[2:], want)
	rows, _, err = readFrom(t, s, "in", positions[1], 8)
	check(t, err)
	equal(t, rows, want)
}

func TestEndlessRowIsRefusedUnread(t *testing.T) {
	for _, start := range []string{"name,n\na", "name,n\n\"a\n"} {
		path := tempFile(t, start)
		check(t, os.Truncate(path, 4*maxRecordBytes))
		r, err := CSV[item](path).Open(t.Context(), "in", "")
		check(t, err)
		rows := make([]local.Row[item], 8)
		_, err = r.Read(t.Context(), rows)
		check(t, err)
		wantError(t, rows[0].Err, "16 MiB")
		s := scannerOf(r)
		equal(t, s.Offset+int64(len(s.Window())) < 2*maxRecordBytes, true)
		check(t, r.Close())
	}
}

func TestOneAllocationPerRow(t *testing.T) {
	const n = 5000
	rows := make([]local.Row[flight], 256)
	path := written(t, CSVSink[flight], n)
	s := CSV[flight](path)
	if perRow := testing.AllocsPerRun(1, func() { equal(t, drain(t, s, path, rows), n) }) / n; perRow > 1.1 {
		t.Fatalf("%.2f allocations for each row", perRow)
	}
}
