package job

import (
	"errors"
	"reflect"
	"time"
)

// The defaults of the runtimes' settings.
const (
	DefaultCacheBytes  = 10 << 20
	DefaultMemoryBytes = 256 << 20
	DefaultMaxAhead    = time.Hour
	DefaultLead        = 1 << 17
	DefaultStallAfter  = time.Minute
)

// MaxPartitions keeps the queues and watermarks between two stages, one for each
// pair of tasks, within reason.
const MaxPartitions = 1024

// Negative returns the names of the numbers in a struct that are below zero.
func Negative[Settings any](settings Settings) (names []string) {
	for field, value := range reflect.ValueOf(settings).Fields() {
		if value.CanInt() && value.Int() < 0 {
			names = append(names, field.Name)
		}
	}
	return names
}

// HalfBudget halves what the record cache leaves of the memory: one half is for
// decoded values, and the other for Pebble.
func HalfBudget(memoryBytes, cacheBytes int64) int64 {
	return max(memoryBytes-cacheBytes, memoryBytes/2) / 2
}

// ErrGoexit is the failure of a goroutine that neither returned nor panicked.
var ErrGoexit = errors.New("a function, source or sink ended its goroutine with runtime.Goexit, as a test's Fatal does; have it panic or return an error instead")
