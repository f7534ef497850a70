package local

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/job"
)

// Config sets up an App. Only StateDir is required: zero means the default.
type Config struct {
	// StateDir holds the checkpoints and the working files. One run at a time may
	// use it, and it is made if it is missing.
	StateDir string

	// Application names the job. It is recorded with the checkpoints, and a job of
	// another name never goes on from them.
	Application string

	// Checkpoints is where checkpoints are kept, as a path or a URL, if not in
	// StateDir. The job then survives the loss of StateDir. A job that has an
	// Application keeps them in a folder of that name, so several can share it.
	Checkpoints string

	// OpenBucket opens the URLs of checkpoints, savepoints and files, other than file://.
	// Set it to cloud.Open for s3://, gs:// and azblob://.
	OpenBucket func(ctx context.Context, url string) (millrace.Bucket, error)

	// KeepCheckpoints is how many of the newest are kept. The default is 1.
	KeepCheckpoints int

	// FromSavepoint is the location of a savepoint to start from, with a new
	// StateDir. The savepoint is only read, and is not needed once the job has
	// taken a checkpoint; later runs go on from that, with or without this setting.
	FromSavepoint string

	// ResumeAt says, by topic, where the inputs go on if that savepoint is from
	// Kafka, whose offsets apply only to a kafkaio.Source. Without it, such a start is refused.
	ResumeAt map[string]millrace.Resume

	// DropUnclaimedState discards saved stores and input positions that the
	// topology no longer has. Otherwise they are an error, since a store that is
	// renamed by mistake would silently start empty, and a topic be read twice.
	DropUnclaimedState bool

	// Backend keeps the working state. The default is [millrace.Auto]. It may
	// change between runs.
	Backend millrace.Backend

	// Partitions is the number of tasks that share the keys of each stage, up to
	// 1,024. It is recorded with the state, and changes only through a savepoint.
	// The default is the recorded number, or at first GOMAXPROCS.
	Partitions int

	// Workers is the most tasks that process records at once. It may change
	// between runs. By default only GOMAXPROCS limits them.
	Workers int

	// CheckpointEvery is the time between checkpoints, and so between commits of
	// output. By default it is 5 seconds at most, and a checkpoint comes sooner when
	// output or an [Ack] waits for it and it costs little.
	CheckpointEvery time.Duration

	// CacheBytes is the size of the record cache, shared evenly among the tasks
	// that use it. The default is 10 MiB. NoCache turns it off, so that tables
	// emit every update.
	CacheBytes int64
	NoCache    bool

	// MemoryBytes is the budget for state in memory, unless Backend is Memory. The
	// default is about half of the container's or the machine's memory.
	MemoryBytes int64

	// MaxAhead is how far past the wall clock a timestamp may be and still move a
	// watermark or a store's clock. The default is an hour.
	MaxAhead time.Duration

	// MaxLead is about how many records the partitions that feed a window or a
	// waiting join may read, between them, beyond the slowest that has a backlog.
	// One that is further ahead is paused, which bounds the state of a backfill.
	// The default is 131,072. NoAlignment turns the limit off.
	MaxLead     int64
	NoAlignment bool

	// StallAfter is how long a watermark may stand still before a warning says
	// why. The default is a minute.
	StallAfter time.Duration

	// StopTimeout is how long a stop waits for its last checkpoint before it
	// cancels the contexts of sinks and fails. Whatever ignores its context is
	// waited for as long again. The default is 30 seconds.
	StopTimeout time.Duration

	// Logger receives warnings. The default is [slog.Default].
	Logger *slog.Logger
}

// settings checks c, and fills in its defaults.
func (c Config) settings() (job.Settings, error) {
	var errs []error
	wrong := func(format string, args ...any) {
		errs = append(errs, fmt.Errorf("millrace: local.Config: "+format, args...))
	}
	if c.StateDir == "" {
		wrong("StateDir is empty; name a directory for the job's checkpoints")
	}
	if err := graph.CheckName("Application", c.Application); err != nil && c.Application != "" {
		wrong("%w", err)
	}
	s := job.Settings(c)
	s.Check(c, ", and about as many as there are cores", wrong)
	return s.WithDefaults(), errors.Join(errs...)
}
