package millracetest

import (
	"log/slog"
	"time"

	"github.com/millrace-streams/millrace"
)

// Config sets up a Driver. The zero Config is one partition on the default
// backend, with no record cache.
type Config struct {
	// Partitions is the number of tasks that the keys are shared among.
	Partitions int

	// SourcePartitions gives the number of partitions of the topics, by name,
	// that have more than one. Each holds the watermark back until it is sent to.
	SourcePartitions map[string]int

	// Cache turns the record cache on, so that tables hold their updates back
	// until [Driver.Commit] or until it has CacheBytes (by default 10 MiB).
	Cache      bool
	CacheBytes int64

	Backend millrace.Backend

	// MemoryBytes is the budget for state. A tiny one makes every read go to
	// the backend, which tests the stores' codecs.
	MemoryBytes int64

	// FromSavepoint is the directory of a savepoint to start from, such as a real
	// job's, to inspect its state or to try an upgrade on it.
	FromSavepoint string

	// DropUnclaimedState lets [Driver.Upgrade], or a start from a savepoint, discard
	// the saved stores that the topology does not have.
	DropUnclaimedState bool

	// Now is where the wall clock starts. The default is the start of 2100, so
	// that no ordinary timestamp is in the future.
	Now time.Time

	// MaxAhead is how far past the wall clock a timestamp may be and still move
	// a watermark. The default is an hour.
	MaxAhead time.Duration

	// StallAfter is how long a watermark may stand still before a warning says
	// why. The default is a minute.
	StallAfter time.Duration

	// Logger receives warnings. By default they are discarded.
	Logger *slog.Logger
}
