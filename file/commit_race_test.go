package file_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/millrace-streams/millrace/file"
)

// A run that is about to take a job over commits the last checkpoint's output, and may
// do so before the run that prepared it.
func TestACommitThatAnotherRunHasMadeIsNoFailure(t *testing.T) {
	type row struct{ N int64 }
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir, ctx := t.TempDir(), t.Context()
	live := file.CSVSink[row](dir)
	w, err := live.Open(ctx, "job", 0)
	must(err)
	_, err = w.Write(ctx, []row{{1}})
	must(err)
	receipt, err := w.Prepare(ctx, 1)
	must(err)
	must(file.CSVSink[row](dir).Commit(ctx, []string{receipt}))
	must(live.Commit(ctx, []string{receipt}))
	must(w.Close())

	names, err := filepath.Glob(filepath.Join(dir, "*.csv"))
	if must(err); len(names) != 1 {
		t.Fatalf("the files are %q", names)
	}
	data, err := os.ReadFile(names[0])
	if must(err); string(data) != "N\n1\n" {
		t.Errorf("the file has %q", data)
	}
}
