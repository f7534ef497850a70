package local_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/file"
	"github.com/millrace-streams/millrace/local"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// writeParts writes CSV files whose row i is in second i, and returns their
// pattern. Every fifth is compressed.
func writeParts(t *testing.T, files, rows int) string {
	dir := t.TempDir()
	zipper := gzip.NewWriter(nil)
	for p := range files {
		text := []byte("key,at,n\n")
		for i := range rows {
			text = fmt.Appendf(text, "0,%d,1\n", 1000*i+p+1)
		}
		if p%5 == 0 {
			var zipped bytes.Buffer
			zipper.Reset(&zipped)
			_, err := zipper.Write(text)
			must(t, errors.Join(err, zipper.Close()))
			text = zipped.Bytes()
		}
		must(t, os.WriteFile(filepath.Join(dir, fmt.Sprintf("%03d.csv", p)), text, 0o600))
	}
	return filepath.Join(dir, "*.csv")
}

func perSecondOfParts(files, rows int) (want []string) {
	for i := range rows {
		want = append(want, fmt.Sprintf("0@%d=%d", 1000*i, files))
	}
	return want
}

func TestManyFilesTakeFewDescriptorsAndMakeFewFiles(t *testing.T) {
	const files, rows = 400, 3
	before, err := os.ReadDir("/dev/fd")
	if err != nil {
		t.Skip("descriptors cannot be counted here")
	}
	pattern, other := writeParts(t, files, rows), eventTopic("other")
	var open gauge
	var counting sync.Mutex // one at a time, since it takes a descriptor too
	from := local.WrapSource(file.CSV[event](pattern), func(ctx context.Context, r local.Reader[event], rows []local.Row[event]) (int, error) {
		counting.Lock()
		now, _ := os.ReadDir("/dev/fd")
		open.add(len(now) - len(before))
		open.add(len(before) - len(now))
		counting.Unlock()
		return r.Read(ctx, rows[:1])
	})
	for name, c := range map[string]struct {
		topology *millrace.Topology
		written  int64
		more     []local.Binding
	}{
		"plain":   {echoed(), files * rows, nil},
		"windows": {perSecond(in), rows, nil},
		"join":    {lookups(other), files * rows, []local.Binding{local.From(other, from)}},
	} {
		cfg, dir := config(t), t.TempDir()
		cfg.CheckpointEvery = time.Hour
		stats := finish(t, c.topology, cfg, append(c.more, local.From(in, from), local.To(out, file.JSONLinesSink[string](dir)))...)
		if outputs, _ := os.ReadDir(dir); stats.Written != c.written || stats.Late != 0 || len(outputs) > cfg.Partitions || open.peak > 100 {
			t.Errorf("%s: %d descriptors were open, and %d files written; %+v", name, open.peak, len(outputs), stats)
		}
	}
}

// The first release wrote the checkpoint, with a task for each file. Some of the
// files had been read to their ends, some in part and some not at all.
func TestCheckpointWithATaskForEachFileResumes(t *testing.T) {
	const files, rows = 24, 6
	start := func(pattern string) (*sink[string], error) {
		cfg, to := config(t), newSink[string]()
		must(t, os.CopyFS(filepath.Join(cfg.StateDir, "checkpoints"), os.DirFS("testdata/task-for-each-file")))
		stats, err := run(t.Context(), perSecond(in), cfg, local.From(in, file.CSV[event](pattern)), local.To(out, to))
		if err == nil && (!stats.Finished || stats.Read == 0 || stats.Read >= files*rows) || err != nil && stats.Read > 0 {
			t.Errorf("got %v, %+v", err, stats)
		}
		return to, err
	}
	pattern := writeParts(t, files, rows)
	to, err := start(pattern)
	must(t, err)
	expectRows(t, to, perSecondOfParts(files, rows))

	must(t, os.WriteFile(filepath.Join(filepath.Dir(pattern), "021.csv"), []byte("key,at,n\n0,5,1\n0,1005,1\n0,2005,1\n"), 0o600))
	if _, err := start(pattern); !errors.Is(err, local.ErrInputChanged) {
		t.Errorf("a change to a file that was read in part gave %v", err)
	}
}

func TestWarningsOfFilesGoToTheLogger(t *testing.T) {
	inBubble(t, "an output file is gone", func(t *testing.T) {
		cfg, log := timeConfig(t)
		dir := t.TempDir()
		for range 2 {
			must(t, os.RemoveAll(dir))
			finish(t, echoed(), cfg, local.From(in, sourceOf(1, event{At: 1})), local.To(out, file.JSONLinesSink[string](dir)))
		}
		log.expectOne(t, "an output file of the last checkpoint is gone")
	})
	inBubble(t, "a followed file is gone", func(t *testing.T) {
		cfg, log := timeConfig(t)
		pattern := writeParts(t, 3, 1)
		dir := filepath.Dir(pattern)
		must(t, os.Remove(filepath.Join(dir, "000.csv")))
		from := local.WrapSource(file.CSV[event](pattern, file.Options{Follow: true}), func(ctx context.Context, r local.Reader[event], rows []local.Row[event]) (int, error) {
			n, err := r.Read(ctx, rows)
			return n, errors.Join(err, os.RemoveAll(filepath.Join(dir, "002.csv")))
		})
		_, stop := launch(t, echoed(), cfg, local.From(in, from), local.To(out, newSink[string]()))
		synctest.Wait()
		stopCleanly(t, stop)
		log.expectOne(t, "deleted or truncated", "002.csv")
	})
}
