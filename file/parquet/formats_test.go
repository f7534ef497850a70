package parquet

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/millrace-streams/millrace/connector"
)

// The receipt, positions and files here are as their versions were first written. Every
// later release must go on from them, so they never change.

type frozen struct {
	Name string
	N    *int
	List []bool
}

var frozenRows = []frozen{{"a", new(1), []bool{true, false}}, {"b", nil, nil}, {"c", new(3), []bool{}}}

func dirWith(t *testing.T, sample string, names ...string) string {
	data, err := os.ReadFile(filepath.Join("testdata", sample))
	check(t, err)
	dir := t.TempDir()
	for _, name := range names {
		check(t, os.WriteFile(filepath.Join(dir, name), data, 0o666))
	}
	return dir
}

func TestReceiptOfVersion2CommitsOnce(t *testing.T) {
	const (
		stem    = ".job.3.GFUGWGSR375VTQMDIYMPMRCD53.parquet"
		receipt = `{"v":2,"dir":"/data/out","spools":[{"stem":"` + stem + `","name":"job-0000000007-0003-0000-mpmrcd53.parquet","size":217,"folder":"Name=a/","open":true}]}`
	)
	dir := dirWith(t, "v2.spool", stem+".spool")
	for range 2 {
		check(t, Sink[frozen](dir).(connector.Recoverer).Recover(t.Context(), []string{receipt}))
		equal(t, readAll(t, Source[frozen](dir+"/Name=?/job-0000000007-0003-0000-mpmrcd53.parquet")), frozenRows)
	}
}

func TestPositionsOfVersion1(t *testing.T) {
	const sums = " footer=edf9126521dc9bcc version=b3acc5bebefd8a60 columns=afa31b50554113aa pages=787190ed441f632b"
	dir := dirWith(t, "v1.parquet", "a.parquet", "b.parquet")
	_, rows, err := positionAfter[frozen](t, filepath.Join(dir, "a.parquet"), "parquet=1 row=2"+sums, 1)
	check(t, err)
	equal(t, rows[0].Value, frozenRows[2])

	r, err := Source[frozen](dir, Options{Follow: true}).Open(t.Context(), "followed",
		`{"arrivals":1,"serial":2,"read":"CNalHBdQFSbecCKm","current":6929457970031551077,"within":"parquet=1 row=1`+sums+`","skip":1}`)
	check(t, err)
	for _, want := range []int{1, 0} {
		n, err := r.Read(t.Context(), rows)
		check(t, err)
		equal(t, n, want)
		equal(t, n == 0 || rows[0].Value.Name == "c", true)
	}
	check(t, r.Close())
}
