package parquet

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/millrace-streams/millrace/connector"
)

type item struct {
	Name string
	N    int
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[V any](t testing.TB, got, want V) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got  %+v\nwant %+v", got, want)
	}
}

func wantError(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got error %v, want one with %q", err, part)
		}
	}
}

// write commits rows as a job's last checkpoint.
func write[T any](t testing.TB, s connector.Sink[T], rows ...T) {
	t.Helper()
	w, err := s.Open(t.Context(), "job", 0)
	check(t, err)
	_, err = w.Write(t.Context(), rows)
	check(t, err)
	if w, ok := w.(connector.Flusher); ok {
		check(t, w.Flush(t.Context()))
	}
	receipt, err := w.Prepare(t.Context(), 1)
	check(t, errors.Join(err, w.Close(), s.Commit(t.Context(), []string{receipt})))
}

// fileOf returns the path of a new file with these rows.
func fileOf[T any](t testing.TB, rows ...T) string {
	t.Helper()
	dir := t.TempDir()
	write(t, Sink[T](dir), rows...)
	entries, err := os.ReadDir(dir)
	check(t, err)
	equal(t, len(entries), 1)
	path := filepath.Join(dir, "in.parquet")
	check(t, os.Rename(filepath.Join(dir, entries[0].Name()), path))
	return path
}

func readRows[T any](t testing.TB, s connector.Source[T]) (all []connector.Row[T], _ error) {
	partitions, err := s.Partitions(t.Context())
	if err != nil {
		return nil, err
	}
	batch := make([]connector.Row[T], 100)
	for _, name := range partitions {
		r, err := s.Open(t.Context(), name, "")
		if err != nil {
			return all, err
		}
		for err == nil {
			var n int
			n, err = r.Read(t.Context(), batch)
			all = append(all, batch[:n]...)
		}
		if check(t, r.Close()); !errors.Is(err, io.EOF) {
			return all, err
		}
	}
	return all, nil
}

func readAll[T any](t testing.TB, s connector.Source[T]) (values []T) {
	t.Helper()
	rows, err := readRows(t, s)
	check(t, err)
	for _, row := range rows {
		check(t, row.Err)
		values = append(values, row.Value)
	}
	return values
}

func skipWithout(t *testing.T, required, advice string) {
	t.Helper()
	if os.Getenv(required) != "" {
		t.Fatal(advice)
	}
	t.Skip(advice)
}

// samples returns the directory with the Apache Parquet project's test files.
func samples(t *testing.T) string {
	dir := filepath.Join(cmp.Or(os.Getenv("MILLRACE_DATA"), filepath.Join("..", "..", "..", "shared", "data")), "parquet")
	if _, err := os.Stat(dir); err != nil {
		skipWithout(t, "MILLRACE_REQUIRE_DATA", "the sample files are not here: "+err.Error()+"; set MILLRACE_DATA to the directory above them")
	}
	return dir
}

// duckDB runs statements, and returns the first column of each one's rows as text.
func duckDB(t *testing.T, statements ...string) (results [][]string) {
	t.Helper()
	packages := os.Getenv("MILLRACE_TEST_DUCKDB")
	if packages == "" {
		skipWithout(t, "MILLRACE_REQUIRE_DUCKDB", "needs DuckDB: scripts/duckdb go test ./file/parquet")
	}
	const program = `
import duckdb, json, sys
db = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
db.execute("set TimeZone = 'UTC'")
print(json.dumps([[str(row[0]) for row in db.execute(s).fetchall()] for s in sys.argv[1:]]))`
	var errs bytes.Buffer
	cmd := exec.CommandContext(t.Context(), "python3", append([]string{"-c", program}, statements...)...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "PYTHONPATH="+packages), &errs
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v\n%s", err, &errs)
	}
	check(t, json.Unmarshal(out, &results))
	return results
}
