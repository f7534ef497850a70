package backend

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/lsm"
)

// A faultyFile asks before each operation whether it is to fail.
type faultyFile struct {
	memoryFile
	fault func(write bool) error
}

func injectFaults(l *LSM, fault func(write bool) error) {
	l.create = func(string) (lsm.File, error) { return &faultyFile{fault: fault}, fault(true) }
}

func (f *faultyFile) Write(p []byte) (int, error) {
	if err := f.fault(true); err != nil {
		return 0, err
	}
	return f.memoryFile.Write(p)
}

func (f *faultyFile) ReadAt(p []byte, offset int64) (int, error) {
	if err := f.fault(false); err != nil {
		return 0, err
	}
	return f.memoryFile.ReadAt(p, offset)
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
		for range 6 { // enough for a compaction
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
			injectFaults(l, func(write bool) error {
				if n := ops.Add(1); n == at || staysFull && n > at && write {
					return syscall.ENOSPC
				}
				return nil
			})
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
	var writes atomic.Int64
	injectFaults(l, func(write bool) error {
		if write && writes.Add(1) > 30 {
			return syscall.ENOSPC
		}
		return nil
	})
	in := lsmOpener(t, l).want(t, nil, nil, nil)
	if err := fill(in, 0, 100_000); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("got: %v", err)
	}
}

func TestDamagedWorkingRunIsAnError(t *testing.T) {
	for name, damage := range map[string]func(string) error{
		"removed": os.Remove,
		"zeroed":  func(path string) error { return os.WriteFile(path, make([]byte, 1<<16), 0o600) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				dir, log := t.TempDir(), checkpoint.Open(checkpoint.InMemory())
				in := lsmOpener(t, newLSM(t, LSMConfig{Dir: dir})).want(t, log, nil, nil)
				must(t, fill(in, 0, 1000))
				upload, err := in.Snapshot(false)
				must(t, err)
				synctest.Wait()
				runs, err := filepath.Glob(filepath.Join(dir, "run-*"))
				must(t, errors.Join(err, damage(runs[0])))

				// A removed run is still open, so only its upload misses it.
				if err = in.(*Database).Get(numbered(5), func([]byte) {}); name == "removed" {
					_, err = upload(t.Context(), log)
				}
				if err == nil || !strings.Contains(err.Error(), dir) {
					t.Fatalf("got: %v", err)
				}
			})
		})
	}
}

func TestARunOfALaterReleaseIsRefused(t *testing.T) {
	log, open := checkpoint.Open(checkpoint.InMemory()), lsmOpener(t, newLSM(t, LSMConfig{}))
	b, err := log.WriteBlob(t.Context(), runFile, strings.NewReader("\x00\x00\x00\x00\x00\x00\x00\x00MRRN\x02"))
	must(t, err)
	_, _, err = open(log, []checkpoint.Blob{b})
	if version, ok := errors.AsType[*checkpoint.VersionError](err); !ok || version.Found != 2 {
		t.Fatalf("got: %v", err)
	}
}

func TestWorkingDirectoryIsClearedOfOurFilesOnly(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"db-1/live", "run-9", "db-notes"} {
		must(t, os.MkdirAll(filepath.Join(dir, name), 0o700))
	}
	l := newLSM(t, LSMConfig{Dir: dir})
	in := lsmOpener(t, l).want(t, nil, nil, nil)
	must(t, fill(in, 0, 10))
	snapshot(t, in, checkpoint.Open(checkpoint.InMemory()), false)
	must(t, l.Close())
	if left, err := os.ReadDir(dir); err != nil || len(left) != 1 || left[0].Name() != "db-notes" {
		t.Fatalf("left %v, %v", left, err)
	}
}

func TestDamageToAWorkingRunNeverReachesACheckpoint(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		work, log, rows := t.TempDir(), checkpoint.Open(checkpoint.Dir(t.TempDir())), model{}
		open := lsmOpener(t, newLSM(t, LSMConfig{Dir: work}))
		in := open.want(t, log, nil, nil)
		must(t, errors.Join(fill(in, 0, 100), fill(rows, 0, 100)))
		good := snapshot(t, in, log, false)
		must(t, fill(in, 100, 120))
		upload, err := in.Snapshot(false)
		must(t, err)
		synctest.Wait()
		for _, name := range []string{"run-1", "run-2"} {
			f, err := os.OpenFile(filepath.Join(work, name), os.O_WRONLY, 0)
			must(t, err)
			_, err = f.WriteAt([]byte("XXXX"), 500)
			must(t, errors.Join(err, f.Close()))
		}
		if _, err := upload(t.Context(), log); !errors.Is(err, lsm.ErrDamaged) || !strings.Contains(err.Error(), "run-2") {
			t.Errorf("the upload gave %v", err)
		}
		open.want(t, log, good, rows)
	})
}

func TestAHugeRunIsSeveralBlobs(t *testing.T) {
	l, log, rows := newLSM(t, LSMConfig{Dir: t.TempDir()}), checkpoint.Open(checkpoint.Dir(t.TempDir())), model{}
	l.blobBytes = 5000
	var blobs []checkpoint.Blob
	for _, rowsNow := range [][2]int{{0, 200}, {150, 220}} {
		in := lsmOpener(t, l).want(t, log, blobs, rows)
		must(t, errors.Join(fill(in, rowsNow[0], rowsNow[1]), fill(rows, rowsNow[0], rowsNow[1])))
		blobs = snapshot(t, in, log, false)
	}
	if lsmOpener(t, l).want(t, log, blobs, rows); len(blobs) != 5+2 {
		t.Errorf("two runs are the blobs %v", blobs)
	}
}
