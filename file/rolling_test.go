package file

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-streams/millrace/connector"
	"github.com/millrace-streams/millrace/millracetest"
)

func TestSinksWithOptionsConform(t *testing.T) {
	t.Parallel()
	for _, o := range []Options{
		{Buckets: newServer()},
		{PartitionBy: "Name"},
		{RollAge: time.Hour},
		{RollSize: 40},
		{PartitionBy: "Name", RollAge: time.Hour, Buckets: newServer()},
	} {
		dir, pattern := "file://"+t.TempDir(), "/*"
		if o.Buckets != nil {
			dir = "mem://b/out"
		}
		if o.PartitionBy != "" {
			pattern = "/*/*"
		}
		millracetest.SinkSuite[item]{
			New:     func() connector.Sink[item] { return JSONLinesSink[item](dir, o) },
			Row:     func(i int) item { return item{fmt.Sprint("a/", i%2), i} },
			BadRow:  func() item { return item{Name: "\xff"} },
			Visible: func() []item { return visible(t, JSONLines[item](dir+pattern, o)) },
		}.Run(t)
	}
}

func TestFilesRollBySizeAndAge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		s := CSVSink[item](dir, Options{RollSize: 12})
		w, err := s.Open(t.Context(), "job", 0)
		check(t, err)
		checkpoint := int64(0)
		step := func(rows []item, want ...string) (receipt string) {
			t.Helper()
			checkpoint++
			_, err := w.Write(t.Context(), rows)
			check(t, err)
			receipt, err = w.Prepare(t.Context(), checkpoint)
			check(t, errors.Join(err, s.Commit(t.Context(), []string{receipt})))
			var got []string
			for _, name := range list(t, dir, "*.csv") {
				got = append(got, strings.TrimPrefix(content(t, dir, name), "Name,N\n"))
				check(t, os.Remove(filepath.Join(dir, name)))
			}
			equal(t, got, want)
			return receipt
		}
		step([]item{{"a", 1}})
		step([]item{{"b", 2}})
		step([]item{{"c", 3}, {"d", 4}, {"e", 5}, {"f", 6}, {"g", 7}}, "a,1\nb,2\nc,3\n", "d,4\ne,5\nf,6\n")
		time.Sleep(59 * time.Second)
		step(nil)
		time.Sleep(time.Second)
		step(nil, "g,7\n")
		equal(t, step(nil), "")
		check(t, w.Close())
		equal(t, list(t, dir, "*"), nil)
	})
}

func TestRunsThatRecoverAtOnceShowEachRowOnce(t *testing.T) {
	t.Parallel()
	rows := []item{{"a", 1}, {"b", 2}, {"c", 3}}
	for _, dir := range []string{t.TempDir(), "mem://b/out"} {
		o := Options{PartitionBy: "Name", RollAge: time.Hour, Buckets: newServer()}
		receipts := []string{prepare(t, CSVSink[item](dir, o), "job", rows...)}
		errs := make([]error, 4)
		var group sync.WaitGroup
		for i := range errs {
			// Their options are gone, and do not matter.
			group.Go(func() {
				errs[i] = CSVSink[item](dir, Options{Buckets: o.Buckets}).(connector.Recoverer).Recover(t.Context(), receipts)
			})
		}
		group.Wait()
		check(t, errors.Join(errs...))
		equal(t, visible(t, CSV[item](dir+"/*/*", o)), rows)
	}
}

func TestKeptRowsThatAreLostOrLeftBehindStopTheJob(t *testing.T) {
	spool := func(dir string) string { return filepath.Join(dir, list(t, dir, "*.spool")[0]) }
	for want, interfere := range map[string]func(dir string) connector.Sink[item]{
		"removed before it could be committed": func(dir string) connector.Sink[item] {
			check(t, os.Remove(spool(dir)))
			return CSVSink[item](dir)
		},
		".spool: it is damaged": func(dir string) connector.Sink[item] {
			put(t, spool(dir), strings.Replace(content(t, "", spool(dir)), "a,1", "a,2", 1))
			return CSVSink[item](dir)
		},
		"left rows uncommitted":    func(string) connector.Sink[item] { return CSVSink[item](t.TempDir()) },
		"left rows for .csv files": func(dir string) connector.Sink[item] { return JSONLinesSink[item](dir) },
	} {
		dir := t.TempDir()
		receipts := []string{prepare(t, CSVSink[item](dir, Options{RollAge: time.Hour}), "job", item{"a", 1})}
		wantError(t, interfere(dir).(connector.Recoverer).Recover(t.Context(), receipts), want)
		equal(t, list(t, dir, "job*"), nil)
	}
}

func TestKeptRowsThatAreGoneAreToldFromFilesThatWereTaken(t *testing.T) {
	b, path := newServer(), t.TempDir()
	for dir, removeAll := range map[string]func(pattern string){
		path: func(pattern string) {
			for _, name := range list(t, path, pattern) {
				check(t, os.Remove(filepath.Join(path, name)))
			}
		},
		"mem://b": func(pattern string) {
			maps.DeleteFunc(b.objects, func(name string, _ []byte) bool { ok, _ := filepath.Match(pattern, name); return ok })
		},
	} {
		o := Options{RollAge: time.Hour, Buckets: b}
		restart := func(receipt string) error {
			s := CSVSink[item](dir, o)
			if err := s.(connector.Recoverer).Recover(t.Context(), []string{receipt}); err != nil {
				return err
			}
			return s.Discard(t.Context(), "job")
		}
		receipt := prepare(t, CSVSink[item](dir, o), "job", item{"a", 1})
		check(t, restart(receipt))
		// An older checkpoint has another name for the file.
		removeAll(".*")
		check(t, restart(strings.Replace(receipt, "job-0000000001", "job-0000000000", 1)))

		receipt = prepare(t, CSVSink[item](dir, o), "job", item{"b", 2})
		check(t, restart(receipt))
		removeAll("*.csv")
		check(t, errors.Join(restart(receipt), restart(receipt)))

		receipt = prepare(t, CSVSink[item](dir, o), "job", item{"c", 3})
		removeAll(".*")
		err := restart(receipt)
		wantError(t, err, "have been removed", "create an empty file")
		marker := regexp.MustCompile(`\S+\.recovered`).FindString(err.Error())
		b.put(marker, "")
		put(t, filepath.Join(path, marker), "")
		check(t, restart(receipt))
		check(t, os.Remove(filepath.Join(path, marker)))
		removeAll("*")
	}
}

func TestManyPartitionsShareOneHiddenFileAndASmallReceipt(t *testing.T) {
	t.Parallel()
	rows := make([]item, 70_000)
	for i := range rows {
		rows[i].N = i
	}
	dir := t.TempDir()
	receipt := prepare(t, CSVSink[item](dir, Options{PartitionBy: "N", RollAge: time.Hour}), "job", rows...)
	if spools := list(t, dir, "*.spool"); len(receipt) > 1000 || len(spools) != 2 { // The first has reached its limit of folders.
		t.Errorf("there are %q, and a receipt of %d bytes", spools, len(receipt))
	}
}

func TestFolderNames(t *testing.T) {
	type window struct{ Start time.Time }
	type row struct {
		Window window
		Region *string `json:"area"`
		Big    bool
		Day    float64 `json:"window_start_day"`
	}
	value := row{window{time.Date(2024, 1, 31, 9, 30, 0, 0, time.UTC)}, new("Süd/Ost."), true, 0}
	for by, want := range map[string]string{
		"Region, big": "area=Süd%2FOst%2E/Big=true",
		"year(Window.Start), m=month(Window.Start)":        "Window_Start_year=2024/m=2024-01",
		"dt = day( window.start ),h=HOUR(Window.Start)":    "dt=2024-01-31/h=2024-01-31-09",
		"day(Window.Start)":                                "as a column with other values is",
		"Window.Start, day(Big), week(Window.Start), Day,": "is cut by year|not a time.Time|cannot name a folder|write a list",
		"Big, big, ../x=Big":                               "two levels|not fit for a folder",
	} {
		dir := t.TempDir()
		s := JSONLinesSink[row](dir, Options{PartitionBy: by})
		if !strings.Contains(want, "=") {
			_, err := s.Open(t.Context(), "job", 0)
			wantError(t, err, strings.Split(want, "|")...)
			continue
		}
		writeAll(t, s, value)
		equal(t, len(list(t, filepath.Join(dir, want), "job-0000000001-0000-0000-*.jsonl")), 1)
	}

	w, err := CSVSink[item](t.TempDir(), Options{PartitionBy: "Name"}).Open(t.Context(), "job", 0)
	check(t, err)
	n, err := w.Write(t.Context(), []item{{strings.Repeat("x", 250), 1}, {strings.Repeat("/", 84), 2}})
	equal(t, n == 1 && errors.Is(err, connector.ErrBadRow), true)
	wantError(t, err, "too long", "255 bytes")
	check(t, w.Close())
}
