package backend

import (
	"os"

	"golang.org/x/sys/unix"
)

// adviseRandom keeps a lookup from filling the page cache with its neighbours.
func adviseRandom(f *os.File) { _ = unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_RANDOM) }

func adviseWillNeed(f *os.File, offset, size int64) {
	_ = unix.Fadvise(int(f.Fd()), offset, size, unix.FADV_WILLNEED)
}
