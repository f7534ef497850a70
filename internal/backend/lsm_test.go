package backend

import (
	"bytes"
	"errors"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/millrace-streams/millrace/internal/checkpoint"
)

// compacted returns a database whose rows are all in the bottom level.
func compacted(tb testing.TB, cfg LSMConfig, rows int) *database {
	d := lsmOpener(tb, newLSM(tb, cfg)).want(tb, nil, nil, nil).(*database)
	must(tb, errors.Join(fill(d, 0, rows), d.makeVisible()))
	must(tb, d.db.Compact(tb.Context(), []byte{rowTag}, []byte{rowTag + 1}, false))
	return d
}

func TestBloomFiltersServeMisses(t *testing.T) {
	d := compacted(t, LSMConfig{MemoryBytes: 1}, 5000)
	for i := range 1000 {
		must(t, d.Get(append(numbered(i*37%4999), '+'), func([]byte) { t.Fatal("found a missing key") }))
	}
	if m := d.db.Metrics(); m.Levels[0].TablesCount != 0 || m.Filter.Hits < 950 {
		t.Fatalf("filters answered %d of 1000 misses\n%s", m.Filter.Hits, m)
	}
}

// Whichever file operation fails, alone or with all later writes, the caller
// gets the cause or a whole snapshot, and Close returns.
func TestWorkingDiskFailsAtEveryOperation(t *testing.T) {
	log := checkpoint.Open(checkpoint.InMemory())
	healthy, rows := lsmOpener(t, newLSM(t, LSMConfig{})), model{}
	in := healthy.want(t, log, nil, nil)
	must(t, errors.Join(fill(in, 0, 20), fill(rows, 0, 20)))
	base := snapshot(t, in, log, false)

	job := func(l *LSM) error {
		in, _, err := lsmOpener(t, l)(log, base)
		if err != nil {
			return err
		}
		var blobs []checkpoint.Blob
		for range 4 { // enough for a compaction
			if err := fill(in, 0, 20); err != nil {
				return err
			}
			upload, err := in.Snapshot(false)
			if err != nil {
				return err
			}
			if blobs, err = upload(t.Context(), log); err != nil {
				return err
			}
		}
		return healthy.want(t, log, blobs, rows).Close()
	}
	for _, staysFull := range []bool{false, true} {
		for at, failures := int64(1), 0; ; at++ {
			var ops atomic.Int64
			l := NewLSM(LSMConfig{MemoryBytes: 1})
			l.fs = errorfs.Wrap(l.fs, errorfs.InjectorFunc(func(op errorfs.Op) error {
				if n := ops.Add(1); n == at || staysFull && n > at && op.Kind.ReadOrWrite() == errorfs.OpIsWrite {
					return syscall.ENOSPC
				}
				return nil
			}))
			if err := errors.Join(job(l), l.Close()); errors.Is(err, syscall.ENOSPC) {
				failures++
			} else if err != nil {
				t.Fatalf("operation %d: the cause is lost: %v", at, err)
			}
			if ops.Load() < at {
				if failures < 50 {
					t.Fatalf("only %d of %d faults were reported", failures, at)
				}
				break
			}
		}
	}
}

func TestFullDiskStopsAWriterThatNeverSnapshots(t *testing.T) {
	l := newLSM(t, LSMConfig{MemoryBytes: 1})
	var tables atomic.Int64
	l.fs = errorfs.Wrap(l.fs, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpCreate && strings.HasSuffix(op.Path, ".sst") && tables.Add(1) > 3 {
			return syscall.ENOSPC
		}
		return nil
	}))
	in := lsmOpener(t, l).want(t, nil, nil, nil)
	if err := fill(in, 0, 100_000); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("got: %v", err)
	}
}

func TestWriterWaitsForCompactionsUntilTheyEndOrFail(t *testing.T) {
	for _, outcome := range []error{nil, syscall.EIO} {
		l, gate := newLSM(t, LSMConfig{MemoryBytes: 1}), make(chan struct{})
		l.fs = errorfs.Wrap(l.fs, errorfs.InjectorFunc(func(op errorfs.Op) error {
			if op.Kind != errorfs.OpFileReadAt { // Compactions read, and flushes do not.
				return nil
			}
			<-gate
			return outcome
		}))
		d := lsmOpener(t, l).want(t, nil, nil, nil).(*database)
		done := make(chan error, 1)
		go func() {
			var err error
			for i := 0; i < 3*maxSublevels && err == nil; i++ {
				err = fill(d, 0, 1200) // about one memtable
			}
			done <- err
		}()
		sublevels := func() int32 { return d.db.Metrics().Levels[0].Sublevels }
		for sublevels() < maxSublevels && len(done) == 0 {
			time.Sleep(time.Millisecond)
		}
		time.Sleep(100 * time.Millisecond) // Time for a writer that does not wait to run on.
		reached := sublevels()
		close(gate)
		if err := <-done; !errors.Is(err, outcome) || reached < maxSublevels || reached > maxSublevels+3 {
			t.Fatalf("reached %d sublevels, then got %v, want %v", reached, err, outcome)
		}
	}
}

func TestDamagedWorkingTableIsAnError(t *testing.T) {
	for name, damage := range map[string]func(string) error{
		"removed": os.Remove,
		"zeroed":  func(path string) error { return os.WriteFile(path, make([]byte, 1<<16), 0o600) },
	} {
		t.Run(name, func(t *testing.T) {
			dir, log := t.TempDir(), checkpoint.Open(checkpoint.InMemory())
			in := lsmOpener(t, newLSM(t, LSMConfig{Dir: dir})).want(t, log, nil, nil)
			must(t, fill(in, 0, 1000))
			snapshot(t, in, log, false)
			tables, err := filepath.Glob(filepath.Join(dir, "*", "live", "*.sst"))
			must(t, errors.Join(err, damage(tables[0])))

			// A removed table may still be open, and then only a snapshot misses it.
			err = in.(*database).Get(numbered(5), func([]byte) {})
			if err == nil && name == "removed" {
				must(t, fill(in, 2000, 2001))
				var upload Upload
				if upload, err = in.Snapshot(false); err == nil {
					_, err = upload(t.Context(), log)
				}
			}
			if err == nil || !strings.Contains(err.Error(), dir) {
				t.Fatalf("got: %v", err)
			}
		})
	}
}

func TestPebbleLogsAtDebugLevelAndFatalIsAnError(t *testing.T) {
	var out bytes.Buffer
	logger := slog.New(slog.NewTextHandler(&out, &slog.HandlerOptions{Level: slog.LevelDebug}))
	l := newLSM(t, LSMConfig{Logger: logger})
	d := lsmOpener(t, l).want(t, nil, nil, nil).(*database)
	l.options(d).Logger.Errorf("odd %d", 1)
	l.options(d).Logger.Fatalf("broken %d", 2)
	if err := fill(d, 0, 1); err == nil || !strings.Contains(err.Error(), "broken 2") {
		t.Fatalf("got: %v", err)
	}
	must(t, d.Close())
	if got := out.String(); !strings.Contains(got, "odd 1") || strings.Count(got, "level=DEBUG") != strings.Count(got, "\n") {
		t.Fatalf("logged: %s", got)
	}
}

func TestWorkingDirectoryIsClearedOfOurFilesOnly(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"db-1/live", "db-9/snapshot", "db-notes"} {
		must(t, os.MkdirAll(filepath.Join(dir, name), 0o700))
	}
	l := newLSM(t, LSMConfig{Dir: dir})
	in := lsmOpener(t, l).want(t, nil, nil, nil)
	must(t, fill(in, 0, 10))
	_, err := in.Snapshot(false)
	must(t, errors.Join(err, l.Close()))
	if left, err := os.ReadDir(dir); err != nil || len(left) != 1 || left[0].Name() != "db-notes" {
		t.Fatalf("left %v, %v", left, err)
	}
}

func BenchmarkLSM(b *testing.B) {
	const rows = 200_000
	keys, value := make([][]byte, rows), make([]byte, 18)
	for i, n := range rand.New(rand.NewPCG(1, 1)).Perm(rows) {
		keys[i] = append(numbered(n), '+')
	}
	found, first := func([]byte) {}, func(_, _ []byte) bool { return false }
	for _, bench := range []struct {
		name string
		op   func(d *database, present, absent []byte) error
	}{
		{"hit", func(d *database, key, _ []byte) error { return d.Get(key, found) }},
		{"miss", func(d *database, _, key []byte) error { return d.Get(key, found) }},
		{"seek", func(d *database, from, to []byte) error { return d.Scan(from, to, true, first) }},
		{"set", func(d *database, key, _ []byte) error { return d.Set(key, value) }},
		{"get+set", func(d *database, key, _ []byte) error { return errors.Join(d.Get(key, found), d.Set(key, value)) }},
	} {
		b.Run(bench.name, func(b *testing.B) {
			d := compacted(b, LSMConfig{Dir: b.TempDir(), MemoryBytes: 128 << 20}, rows)
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				key := keys[i%rows]
				must(b, bench.op(d, key[:len(key)-1], key))
			}
		})
	}
}

func TestStatsWhileInstancesOpenAndClose(t *testing.T) {
	l, done := newLSM(t, LSMConfig{}), make(chan struct{})
	var asking sync.WaitGroup
	defer asking.Wait()
	defer close(done)
	asking.Go(func() {
		for {
			select {
			case <-done:
				return
			default:
				l.Stats()
			}
		}
	})
	for range 20 {
		in, err := l.Open(t.Context(), nil, nil)
		must(t, err)
		must(t, in.Close())
	}
}
