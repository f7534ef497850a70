package file

import (
	"path/filepath"
	"testing"
	"testing/synctest"
)

// The receipts, names and positions in this file are as version 1 wrote them.
// Every later release must go on from them, so they never change.

func TestReceiptOfVersion1CommitsOnce(t *testing.T) {
	const (
		stem    = ".job.3.Q5ZJ2N7XKD4WHB6TMCAY3RFLEU.csv"
		receipt = `{"v":1,"stem":"` + stem + `","name":"job-0000000007-0003.csv","size":11,"dir":"/data/out"}`
		name    = "job-0000000007-0003.csv"
		rows    = "name,n\na,1\n"

		// The run also prepared a file for a checkpoint that it never published.
		orphan = ".job.3.7GVPS2OIWX5BNK4DZHQM6YJTCA.csv"
	)
	crashed := func(t *testing.T, names ...string) string {
		dir := t.TempDir()
		for _, empty := range []string{".job.3.csv.claim", orphan + ".pending"} {
			put(t, filepath.Join(dir, empty), "")
		}
		put(t, filepath.Join(dir, orphan+".staged"), "name,n\nb,2\n")
		for _, name := range names {
			if filepath.Ext(name) == ".pending" {
				put(t, filepath.Join(dir, name), "")
			} else {
				put(t, filepath.Join(dir, name), rows)
			}
		}
		return dir
	}
	for when, names := range map[string][]string{
		"before the commit": {stem + ".staged", stem + ".pending"},
		"during the commit": {stem + ".staged"},
		"after the commit":  {name},
	} {
		t.Run(when, func(t *testing.T) {
			dir := crashed(t, names...)
			for range 2 {
				s := CSVSink[item](dir)
				check(t, s.Commit(t.Context(), []string{receipt}))
				check(t, s.Discard(t.Context(), "job"))
				equal(t, list(t, dir, "*"), []string{name})
				equal(t, content(t, dir, name), rows)
			}
		})
	}
	t.Run("lost", func(t *testing.T) {
		err := CSVSink[item](crashed(t, stem+".pending")).Commit(t.Context(), []string{receipt})
		wantError(t, err, "was removed before it could be committed as "+name)
	})
	t.Run("claimed", func(t *testing.T) {
		_, err := CSVSink[item](crashed(t)).Open(t.Context(), "job", 3)
		wantError(t, err, "another sink of this job")
	})
}

const (
	frozenCSV   = "\ufeffname,n\r\na,1\r\n\r\n\"b\nc\",2\r\nd,3\r\n"
	frozenLines = `{"name":"a","n":1}` + "\n" + `{"name":"b","n":2}` + "\n" + `{"name":"d","n":3}` + "\n"
	frozenArray = `[{"name":"a","n":1},` + "\n" + `{"name":"b","n":2}, {"name":"d","n":3}]`
)

func TestPositionsOfVersion1(t *testing.T) {
	for _, c := range []struct {
		name, content, position string
		line                    int64 // of the row that is left
	}{
		{"in.csv", frozenCSV, "v1 offset=24 line=6 cut=false xxh64=b335b93fc6361d42", 6},
		{"in.jsonl", frozenLines, "v1 offset=38 line=3 cut=false xxh64=e45c134e5b7b5e9b", 3},
		{"in.json", frozenArray, "v1 offset=39 line=2 cut=false xxh64=c74b5dca435fa40f", 2},
	} {
		format := JSONLines[item]
		if c.name == "in.csv" {
			format = CSV[item]
		}
		for name, content := range map[string]string{c.name: c.content, c.name + ".gz": gzipped(t, c.content)} {
			t.Run(name, func(t *testing.T) {
				source := format(put(t, filepath.Join(t.TempDir(), name), content))
				partitions, err := source.Partitions(t.Context())
				check(t, err)
				equal(t, partitions, []string{name})
				rows, _, err := readFrom(t, source, name, c.position, 3)
				check(t, err)
				equal(t, values(t, rows), []item{{"d", 3}})
				equal(t, rows[0].Offset, c.line)
			})
		}
	}
}

func TestFollowedPositionOfVersion1(t *testing.T) {
	// It has read 1 and 2 from a file that was then rotated, and 3 and 4 from the next.
	const position = `{"follow":1,"serial":2,"files":[{"serial":1,"name":"app.log.1","rotated":true,"offset":44,"line":3,"first":{"at":0,"size":21,"xxh64":16964951040767988867},"last":{"at":22,"size":21,"xxh64":10611389989050503841}},{"serial":2,"name":"app.log","offset":44,"line":3,"first":{"at":0,"size":21,"xxh64":7088622989616474310},"last":{"at":22,"size":21,"xxh64":14086851181654364846}}]}`
	synctest.Test(t, func(t *testing.T) {
		f := newFollower(t, JSONLines[item], "app.log*", Options{})
		partitions, err := f.source.Partitions(t.Context())
		check(t, err)
		equal(t, partitions, []string{"followed"})

		// Both have been rotated since, so only their checksums tell them apart.
		f.append("app.log.2", lines(1, 2))
		f.append("app.log.1", lines(3, 4, 5))
		f.append("app.log", lines(6))
		f.position = position
		f.restart()
		f.expect(5, 6)
	})
}
