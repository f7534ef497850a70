package job

import (
	"math"
	"runtime/debug"
	"sync"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// defaultMemoryBytes leaves room for the half that a process can take beyond its budget,
// for the rest of the program, and for some page cache.
func defaultMemoryBytes() int64 {
	const program, least = 64 << 20, 16 << 20
	goLimit := debug.SetMemoryLimit(-1) // That only reads it.
	return max((min(systemMemory(), goLimit)-program)/2, least)
}

// systemMemory returns the least of the machine's memory and the limits on this process.
var systemMemory = sync.OnceValue(func() int64 {
	const unknown = 1 << 30
	least := uint64(math.MaxInt)
	for _, limit := range []memlimit.Provider{memlimit.ApplyFallback(memlimit.FromSystem, memlimit.Limit(unknown)), memlimit.FromCgroup, fromResourceLimits} {
		if bytes, err := limit(); err == nil {
			least = min(least, bytes)
		}
	}
	return int64(least)
})
