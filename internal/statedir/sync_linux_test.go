package statedir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

// A pipe refuses a sync as a directory does on some network file systems.
func TestWhatCannotBeSyncedIsNoFailure(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pipe")
	if err := Sync(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing path gives %v", err)
	}
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	writer, err := os.OpenFile(path, os.O_RDWR, 0) // without which a reader would wait
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(Sync(path), writer.Close()); err != nil {
		t.Error(err)
	}
}
