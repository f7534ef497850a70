package job

import (
	"fmt"
	"math"
	"os"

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
	left := uint64(math.MaxUint64)
	for resource, pages := range map[int]uint64{unix.RLIMIT_AS: all, unix.RLIMIT_DATA: data} {
		var limit unix.Rlimit
		if err := unix.Getrlimit(resource, &limit); err != nil {
			return 0, err
		}
		left = min(left, limit.Cur-min(limit.Cur, pages*uint64(os.Getpagesize())))
	}
	return left, nil
}
