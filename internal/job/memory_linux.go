package job

import (
	"fmt"
	"math"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// fromResourceLimits returns the memory that ulimit -v and -d leave, beyond what is mapped already.
func fromResourceLimits() (uint64, error) {
	statm, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		return 0, err
	}
	var all, data, other uint64
	if _, err := fmt.Sscan(string(statm), &all, &other, &other, &other, &other, &data); err != nil {
		return 0, err
	}
	// With cgo, each thread that has yet to start will map a stack and an arena for malloc.
	threads := uint64(runtime.GOMAXPROCS(0)+6) * 72 << 20
	page, left := uint64(os.Getpagesize()), uint64(math.MaxUint64)
	for resource, used := range map[int]uint64{unix.RLIMIT_AS: all*page + threads, unix.RLIMIT_DATA: data * page} {
		var limit unix.Rlimit
		if err := unix.Getrlimit(resource, &limit); err != nil {
			return 0, err
		}
		left = min(left, limit.Cur-min(limit.Cur, used))
	}
	return left, nil
}
