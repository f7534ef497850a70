package types

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// PreferHugePages asks the kernel to back a large table with huge pages. With
// small ones nearly every lookup in it also misses the TLB, which about doubles
// its cost. The advice is only a hint, so a refusal is ignored.
func PreferHugePages(start unsafe.Pointer, size uintptr) {
	const hugePage = 2 << 20
	if size < 4*hugePage {
		return
	}
	memory := unsafe.Slice((*byte)(start), size)[-uintptr(start)%hugePage:]
	_ = unix.Madvise(memory[:len(memory)/hugePage*hugePage], unix.MADV_HUGEPAGE)
}
