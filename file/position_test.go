package file

import (
	"path/filepath"
	"testing"

	"github.com/millrace-streams/millrace/local"
)

// FuzzPosition wants a saved position refused, or to lead to rows of the file.
func FuzzPosition(f *testing.F) {
	dir := f.TempDir()
	put(f, filepath.Join(dir, "a.csv"), "name,n\na,1\n\nb,2\n")
	source := CSV[item](filepath.Join(dir, "a.csv"))
	r, err := source.Open(f.Context(), "a.csv", "")
	if err != nil {
		f.Fatal(err)
	}
	for ; err == nil; _, err = r.Read(f.Context(), make([]local.Row[item], 1)) {
		f.Add(r.Position())
	}
	if err := r.Close(); err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, saved string) {
		r, err := source.Open(t.Context(), "a.csv", saved)
		if err != nil {
			return
		}
		rows := make([]local.Row[item], 4)
		n, _ := r.Read(t.Context(), rows)
		for _, row := range rows[:n] {
			if row.Err != nil || row.Value != (item{"a", 1}) && row.Value != (item{"b", 2}) {
				t.Errorf("position %q gives the row %+v", saved, row)
			}
		}
		if err := r.Close(); err != nil {
			t.Error(err)
		}
	})
}
