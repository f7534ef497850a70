package statedir

import (
	"errors"
	"os"
	"runtime"
	"syscall"
)

// Sync makes the names in any directory durable, where the system can: Windows
// and some network file systems cannot, and that is no error.
func Sync(dir string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	err = f.Sync()
	if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, syscall.EINVAL) {
		err = nil
	}
	return errors.Join(err, f.Close())
}
