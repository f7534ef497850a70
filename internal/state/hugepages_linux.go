package state

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// preferHugePages asks the kernel to back a large table with huge pages. With
// small ones nearly every lookup in it also misses the TLB, which about doubles
// its cost. The advice is only a hint, so a refusal is ignored.
func preferHugePages(memory []byte) {
	const hugePage = 2 << 20
	if len(memory) < 4*hugePage {
		return
	}
	memory = memory[-uintptr(unsafe.Pointer(&memory[0]))%hugePage:]
	_ = unix.Madvise(memory[:len(memory)/hugePage*hugePage], unix.MADV_HUGEPAGE)
}
