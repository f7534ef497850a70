package file

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/local"
)

const firstCSV = "job-0000000001-0000.csv"

func list(t *testing.T, dir, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, pattern))
	check(t, err)
	for i, path := range paths {
		paths[i] = filepath.Base(path)
	}
	return paths
}

func content(t *testing.T, dir, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(dir, name))
	check(t, err)
	return string(data)
}

func TestCSVSinkText(t *testing.T) {
	type row struct {
		Text string `csv:"text"`
		N    int
		At   millrace.Optional[time.Time]
		Skip int `csv:"-"`
	}
	rows := []row{{Text: "=1+1", N: -5, At: millrace.Some(time.Unix(0, 5e8).UTC())}, {Text: "-5"}, {Text: `@a;"b"`}}
	for raw, want := range map[bool]string{
		false: "text,N,At\n'=1+1,-5,1970-01-01T00:00:00.5Z\n-5,0,\n\"'@a;\"\"b\"\"\",0,\n",
		true:  "text,N,At\n=1+1,-5,1970-01-01T00:00:00.5Z\n-5,0,\n\"@a;\"\"b\"\"\",0,\n",
	} {
		dir := filepath.Join(t.TempDir(), "new", "out")
		writeAll(t, CSVSink[row](dir, Options{RawText: raw}), rows...)
		equal(t, list(t, dir, "*"), []string{firstCSV})
		equal(t, content(t, dir, firstCSV), want)
	}
}

func TestBadRowsLeaveNothing(t *testing.T) {
	type row struct {
		Text string
		F    float64
		At   time.Time
	}
	good := row{Text: "good"}
	for _, bad := range []row{{F: math.NaN()}, {Text: "\xff"}, {At: time.Unix(1<<40, 0)}, {Text: strings.Repeat("x", maxRecordBytes)}} {
		dir := t.TempDir()
		for _, s := range []local.Sink[row]{CSVSink[row](dir), JSONLinesSink[row](dir)} {
			w, err := s.Open(t.Context(), "job", 0)
			check(t, err)
			for checkpoint, rows := range [][]row{{bad}, {good, bad, good}} {
				n, err := w.Write(t.Context(), rows)
				equal(t, n, checkpoint)
				equal(t, errors.Is(err, local.ErrBadRow), true)
				receipt, err := w.Prepare(t.Context(), int64(checkpoint))
				check(t, err)
				equal(t, receipt == "", n == 0)
				check(t, s.Commit(t.Context(), []string{receipt}))
			}
			check(t, w.Close())
		}
		equal(t, len(list(t, dir, "*")), 2)
		equal(t, values(t, readAll(t, CSV[row](dir+"/*.csv"))), []row{good})
		equal(t, values(t, readAll(t, JSONLines[row](dir+"/*.jsonl"))), []row{good})
	}
}

func TestDiscardTouchesOnlyItsOwn(t *testing.T) {
	dir := t.TempDir()
	s := CSVSink[item](dir)
	writeAll(t, s, item{"a", 1})
	put(t, filepath.Join(dir, ".job.notes"), "mine")
	for _, job := range []string{"job.0", "job-1", "jo"} {
		prepare(t, s, job, item{"b", 2})
	}
	prepare(t, JSONLinesSink[item](dir), "job", item{"b", 2})
	kept := list(t, dir, "*")
	prepare(t, s, "job", item{"c", 3})
	equal(t, slices.Concat(list(t, dir, "*.csv"), list(t, dir, "*.jsonl")), []string{firstCSV})
	check(t, s.Discard(t.Context(), "job"))
	equal(t, list(t, dir, "*"), kept)
	check(t, CSVSink[item](dir+"/absent").Discard(t.Context(), "job"))
}

func TestSecondSinkInADirectoryIsRefused(t *testing.T) {
	dir := t.TempDir()
	w, err := CSVSink[item](dir).Open(t.Context(), "job", 0)
	check(t, err)
	_, err = CSVSink[item](dir+"/.").Open(t.Context(), "job", 0)
	wantError(t, err, "give each sink its own directory")
	check(t, w.Close())
}

func TestCommitAfterInterference(t *testing.T) {
	staged := func(t *testing.T, dir string) string { return filepath.Join(dir, list(t, dir, "*"+stagedSuffix)[0]) }
	for _, c := range []struct {
		name      string
		committed bool
		act       func(t *testing.T, dir string)
		message   string
	}{
		{"file taken", true, func(t *testing.T, dir string) { check(t, os.Remove(filepath.Join(dir, firstCSV))) }, ""},
		{"directory taken", true, func(t *testing.T, dir string) { check(t, os.RemoveAll(dir)) }, ""},
		{"prepared file lost", false, func(t *testing.T, dir string) { check(t, os.Remove(staged(t, dir))) }, "removed before it could be committed"},
		{"prepared file cut", false, func(t *testing.T, dir string) { check(t, os.Truncate(staged(t, dir), 3)) }, "has 3 bytes"},
		{"name in use", false, func(t *testing.T, dir string) { put(t, filepath.Join(dir, firstCSV), "mine") }, "never overwrites"},
	} {
		t.Run(c.name, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "out")
			s := CSVSink[item](dir)
			receipts := []string{prepare(t, s, "job", item{"a", 1})}
			if c.committed {
				check(t, s.Commit(t.Context(), receipts))
			}
			c.act(t, dir)
			visible := list(t, dir, "*.csv")
			if err := CSVSink[item](dir).Commit(t.Context(), receipts); c.committed {
				check(t, err)
			} else {
				wantError(t, err, c.message)
			}
			equal(t, list(t, dir, "*.csv"), visible)
			for _, name := range visible {
				equal(t, content(t, dir, name), "mine")
			}
		})
	}
}

func TestDirectoryEmptiedUnderARunningJob(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "out")
	s := CSVSink[item](dir)
	receipt := prepare(t, s, "job", item{"a", 1})
	check(t, os.RemoveAll(dir))
	wantError(t, s.Commit(t.Context(), []string{receipt}), "removed before it could be committed")
}

func TestRowsLeftInAFormerDirectoryAreNotForgotten(t *testing.T) {
	former, next := t.TempDir(), CSVSink[item](t.TempDir())
	receipts := []string{prepare(t, CSVSink[item](former), "job", item{"a", 1})}
	wantError(t, next.Commit(t.Context(), receipts), "uncommitted in "+former)
	check(t, CSVSink[item](former).Commit(t.Context(), receipts))
	check(t, next.Commit(t.Context(), receipts))
	equal(t, list(t, former, "*.csv"), []string{firstCSV})
}

func TestForeignReceiptsAndJobs(t *testing.T) {
	s := CSVSink[item](t.TempDir())
	wantError(t, s.Commit(t.Context(), []string{`{"v":3}`}), "format version 3")
	wantError(t, s.Commit(t.Context(), []string{`{"v":1,"stem":"a","name":"../b"}`}), "not that of a file")
	wantError(t, s.Discard(t.Context(), "a/b"), "not fit for a file name")
}
