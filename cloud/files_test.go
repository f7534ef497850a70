package cloud

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/connector"
	"github.com/millrace-streams/millrace/file"
	"github.com/millrace-streams/millrace/file/parquet"
	"github.com/millrace-streams/millrace/local"
	"github.com/millrace-streams/millrace/millracetest"
)

type row struct {
	N          int
	Kind, Text string
}

var direct = file.BucketFunc(Open)

// rowsOf returns the rows that a pattern matches, which may be none, in order.
func rowsOf(t *testing.T, s connector.Source[row]) (all []row) {
	t.Helper()
	names, err := s.Partitions(t.Context())
	if err != nil && strings.Contains(err.Error(), "no file matches") {
		return nil
	}
	must(t, err)
	for _, name := range names {
		r, err := s.Open(t.Context(), name, "")
		must(t, err)
		for rows := make([]connector.Row[row], 100); !errors.Is(err, io.EOF); {
			must(t, err)
			var n int
			n, err = r.Read(t.Context(), rows)
			for _, row := range rows[:n] {
				must(t, row.Err)
				all = append(all, row.Value)
			}
		}
		must(t, r.Close())
	}
	slices.SortFunc(all, func(a, b row) int { return a.N - b.N })
	return all
}

func TestFilesConformOnS3(t *testing.T) {
	at := onS3(t)
	millracetest.SinkSuite[row]{
		New:     func() connector.Sink[row] { return parquet.Sink[row](at("out"), parquet.Options{Buckets: direct}) },
		Row:     func(i int) row { return row{N: i} },
		Visible: func() []row { return rowsOf(t, parquet.Source[row](at("out/*"), parquet.Options{Buckets: direct})) },
	}.Run(t)

	in, want := open(t, at("in")), []row{{1, "a", "b"}, {2, "c", "d"}}
	must(t, in.Put(t.Context(), "a b.csv", strings.NewReader("N,Kind,Text\n1,a,b\n2,c,d\n")))
	must(t, in.Put(t.Context(), "empty.csv", strings.NewReader("")))
	millracetest.SourceSuite[row]{
		New:  func() connector.Source[row] { return file.CSV[row](at("in/*.csv"), file.Options{Buckets: direct}) },
		Want: map[string][]row{"a b.csv": want, "empty.csv": nil},
	}.Run(t)

	_, err := file.CSV[row](strings.Replace(at("*"), "millrace", "missing", 1), file.Options{Buckets: direct, Follow: true}).Open(t.Context(), "followed", "")
	if !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing bucket gives %v", err)
	}
}

func TestAnObjectThatIsReplacedIsNoticedOnS3(t *testing.T) {
	at := onS3(t)
	in, text := open(t, at("in")), "N,Kind,Text\n"+strings.Repeat("1,a,b\n", 30_000)
	must(t, in.Put(t.Context(), "a.csv", strings.NewReader(text)))
	r, err := file.CSV[row](at("in/a.csv"), file.Options{Buckets: direct}).Open(t.Context(), "a.csv", "")
	must(t, err)
	must(t, in.Put(t.Context(), "a.csv", strings.NewReader(strings.ReplaceAll(text, "1", "2")))) // of one size, and likely in one second
	for rows := make([]connector.Row[row], 1000); err == nil; {
		_, err = r.Read(t.Context(), rows)
	}
	if !errors.Is(err, connector.ErrInputChanged) {
		t.Errorf("got %v", err)
	}
}

func copyJob(ctx context.Context, t *testing.T, from connector.Source[row], to connector.Sink[row]) error {
	topology, in, out := millrace.NewTopology(), millrace.Topic[struct{}, row]{Name: "in"}, millrace.Topic[struct{}, row]{Name: "out"}
	millrace.Read(topology, in).Write(out)
	app, err := local.New(topology, local.Config{StateDir: t.TempDir(), OpenBucket: Open}, local.From(in, from), local.To(out, to))
	if err != nil {
		return err
	}
	return app.Run(ctx)
}

func TestOneJobFollowsWhatAnotherWritesOnS3(t *testing.T) {
	at, kinds := onS3(t), []string{"EWR", "ewr", "a/b", "..", "", "é %41+"}
	rows := make([]row, 12_000) // several ranges for each file
	for i := range rows {
		rows[i] = row{i, kinds[i%len(kinds)], fmt.Sprint(rand.Text(), rand.Text(), rand.Text())}
	}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	follower := make(chan error, 1)
	go func() {
		follower <- copyJob(ctx, t, parquet.Source[row](at("lake/*/*.parquet"), parquet.Options{Follow: true}), file.CSVSink[row](at("copy")))
	}()
	must(t, copyJob(t.Context(), t, local.SliceSource(rows), parquet.Sink[row](at("lake"), parquet.Options{PartitionBy: "Kind"})))
	var got []row
	for len(got) < len(rows) && len(follower) == 0 {
		time.Sleep(200 * time.Millisecond)
		got = rowsOf(t, file.CSV[row](at("copy/*.csv"), file.Options{Buckets: direct}))
	}
	stop()
	if must(t, <-follower); !slices.Equal(got, rows) {
		t.Errorf("the copy has %d rows that are not the %d written", len(got), len(rows))
	}
	if hidden, err := open(t, at("lake")).List(t.Context()); len(hidden) > 0 || err != nil {
		t.Errorf("%q are left, %v", hidden, err)
	}
}
