// Package statedir locks and syncs the directories that a job keeps its files in.
package statedir

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
)

// Work returns the place for files that no later run needs. It is emptied at each
// run, so it has a name that nothing of the user's does.
func Work(dir string) string { return filepath.Join(dir, "millrace-work") }

// LockFile returns the file that [Lock] locks.
func LockFile(dir string) string { return filepath.Join(dir, "lock") }

// Lock takes a state directory for this run. The operating system gives it up
// when the process ends, so a crash leaves nothing to clean.
func Lock(dir string) (unlock func() error, err error) {
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return nil, fmt.Errorf("cannot make the state directory: %w; set StateDir to a place that this process may write", err)
	}
	file := flock.New(LockFile(dir))
	switch locked, err := file.TryLock(); {
	case err != nil:
		return nil, fmt.Errorf("cannot lock the state directory %s: %w; set StateDir to a local directory that this process may write", dir, err)
	case !locked:
		return nil, fmt.Errorf("the state directory %s is in use by another run; stop that one, or give this one a state directory of its own", dir)
	}
	return file.Unlock, nil
}
