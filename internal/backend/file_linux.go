package backend

import (
	"errors"

	"golang.org/x/sys/unix"
)

// adviseRandom keeps a lookup from filling the page cache with its neighbours.
func (f diskFile) adviseRandom() { _ = unix.Fadvise(f.fd, 0, 0, unix.FADV_RANDOM) }

func (f diskFile) WillNeed(offset, size int64) {
	_ = unix.Fadvise(f.fd, offset, size, unix.FADV_WILLNEED)
}

func (f diskFile) ReadCached(p []byte, offset int64) (done, cold bool) {
	n, err := unix.Preadv2(f.fd, [][]byte{p}, offset, unix.RWF_NOWAIT)
	return n == len(p), errors.Is(err, unix.EAGAIN) || err == nil && n < len(p)
}
