package kafka

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/kafka/admin"
	"github.com/millrace-streams/millrace/kafka/internal/app"
	"github.com/millrace-streams/millrace/kafka/internal/instance"
)

// Config sets up an App. Brokers, Application and StateDir are required: for the
// rest, zero means the default.
type Config struct {
	// Brokers are the host:port of some of the cluster's brokers.
	Brokers []string

	// Application is the same for all the instances that share the work. It is
	// their consumer group, and starts the names of their internal topics.
	Application string

	// StateDir holds this instance's checkpoints and working files. Losing it
	// loses no data, and only makes the next start slower.
	StateDir string

	// TLS, if not nil, encrypts the connections, and SASL authenticates them.
	TLS  *tls.Config
	SASL sasl.Mechanism

	// EncryptedElsewhere says that something else, such as a service mesh, encrypts
	// the connections. Without it or TLS, the password of SASL PLAIN and the token of
	// OAUTHBEARER are sent to no other machine.
	EncryptedElsewhere bool

	// ClientOptions are given to every franz-go client. Those that Millrace decides
	// itself, such as the isolation level and acks, are refused.
	ClientOptions []kgo.Opt

	// AtLeastOnce writes outputs and shuffles outside transactions, so that they
	// can be read before the commit, and are repeated after a failure.
	AtLeastOnce bool

	// CommitEvery is the time between commits, which make output visible. The
	// default is 100 ms.
	CommitEvery time.Duration

	// Bounded reads the inputs up to their ends as of the application's first
	// start, then fires every window and finishes. Its inputs, stores and shuffles
	// cannot change after that start.
	Bounded bool

	// Linger keeps a Bounded application's state open to queries once it has
	// finished, until the context of Run ends.
	Linger bool

	// Standbys is how many other instances keep a copy of each task's state.
	Standbys int

	// MaxWarmups is how many tasks may be copied at once, ahead of a move. The
	// default is 2.
	MaxWarmups int

	// AcceptableLag is how many changelog records a copy may be behind and still
	// take its task over. The default is 10,000.
	AcceptableLag int64

	// InstanceID makes this instance a static member: it keeps its tasks through
	// a stop that is shorter than SessionTimeout.
	InstanceID string

	// SessionTimeout is how long an instance may be silent before its tasks move.
	// The default is 10 seconds.
	SessionTimeout time.Duration

	// TransactionTimeout bounds the work of one record and its commit. A function
	// that takes this long fails the health check, and half as long again ends Run.
	// The default is a minute.
	TransactionTimeout time.Duration

	// ConnectTimeout is how long a start waits for the brokers to answer, and a third
	// of how long for them to be usable. The default is 10 seconds. Once
	// running, an instance waits out their absence.
	ConnectTimeout time.Duration

	// Partitions is the number of tasks beyond a shuffle. It is recorded, and
	// changes only through a savepoint. The default is the most that an input has,
	// where one that is bound to a source counts as 4.
	Partitions int

	// Reshuffle names inputs that go through a repartition topic from the start, to
	// Partitions tasks. Another partitioner than murmur2, and joined inputs whose
	// partition counts differ, are noticed without it.
	Reshuffle []string

	// ReplicationFactor is that of internal topics. The default is the broker's.
	ReplicationFactor int

	// MaxRecordBytes limits a record of a new internal topic. A larger row or
	// shuffled record is written in parts. The default is 1 MiB.
	MaxRecordBytes int

	// SkipGaps goes on, and counts the offsets, when input was deleted before it
	// was read. It also goes on when the brokers have lost input that was read, and
	// when a table cannot be told of deletes that compaction has removed. Otherwise
	// each of those is an error.
	SkipGaps bool

	// CheckpointEvery is the longest between a changing task's checkpoints, which
	// spare a restore the changelog before them. The default is 30 seconds.
	CheckpointEvery time.Duration

	// Checkpoints, if set, is a path or URL that all instances share. Checkpoints
	// are copied to a folder there that has the Application's name, for an instance
	// that has none of its own.
	Checkpoints string

	// OpenBucket opens the URLs of checkpoints and savepoints, other than file://.
	// Set it to cloud.Open for s3://, gs:// and azblob://.
	OpenBucket func(ctx context.Context, url string) (millrace.Bucket, error)

	// FromSavepoint is the location of a savepoint for a new Application to start
	// from. Later runs go on from Kafka, with or without this setting.
	FromSavepoint string

	// ResumeAt says, by topic, where to start in an input that the application has never
	// read. The default is [millrace.FromStart]. Later runs go on from where the last
	// one stopped. A table still gets the rows from before its start.
	//
	// With FromSavepoint, it is required for the inputs whose saved positions do not
	// apply: the savepoint is from the embedded runtime, or the topic has been made anew.
	ResumeAt map[string]millrace.Resume

	// DropUnclaimedState lets the topology leave out stores and shuffles that it
	// had before. Otherwise they are an error, since a store that is renamed by
	// mistake would silently start empty.
	DropUnclaimedState bool

	// Backend keeps the working state. The default is [millrace.Auto].
	Backend millrace.Backend

	// Workers is the most tasks that process records at once. The default is
	// GOMAXPROCS.
	Workers int

	// CacheBytes is the size of the record cache, which each commit flushes. The
	// default is 10 MiB. NoCache turns it off, so that tables emit every update.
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
	// The default is 2,097,152. NoAlignment turns the limit off.
	MaxLead     int64
	NoAlignment bool

	// StallAfter is how long a watermark, or a partition with unread records, may
	// stand still before a warning says why. The default is a minute.
	StallAfter time.Duration

	// StopTimeout is how long a stop waits for its last commit and checkpoints.
	// The default is 30 seconds.
	StopTimeout time.Duration

	// Logger receives warnings and progress. The default is [slog.Default].
	Logger *slog.Logger
}

// check returns the settings with their defaults, and all their mistakes.
func (c Config) check() (*instance.Config, error) {
	var errs []error
	wrong := func(format string, args ...any) {
		errs = append(errs, fmt.Errorf("millrace: kafka.Config: "+format, args...))
	}
	if len(c.Brokers) == 0 {
		wrong("Brokers is empty; give the host:port of at least one broker")
	}
	if err := graph.CheckName("Application", c.Application); err != nil {
		wrong("%w", err)
	}
	if c.StateDir == "" {
		wrong("StateDir is empty; name a directory for this instance's checkpoints")
	}
	shared := job.Settings{
		StateDir: c.StateDir, Application: c.Application, Checkpoints: c.Checkpoints, OpenBucket: c.OpenBucket,
		FromSavepoint: c.FromSavepoint, ResumeAt: c.ResumeAt, DropUnclaimedState: c.DropUnclaimedState,
		Backend: c.Backend, Partitions: c.Partitions, Workers: c.Workers, CheckpointEvery: cmp.Or(c.CheckpointEvery, 30*time.Second),
		CacheBytes: c.CacheBytes, NoCache: c.NoCache, MemoryBytes: c.MemoryBytes,
		MaxAhead: c.MaxAhead, MaxLead: cmp.Or(c.MaxLead, 1<<21), NoAlignment: c.NoAlignment,
		StallAfter: c.StallAfter, StopTimeout: c.StopTimeout, Logger: c.Logger,
	}
	shared.Check(c, "", wrong)
	shared = shared.WithDefaults()
	checked := &instance.Config{
		Settings:    app.Settings{Settings: shared, Bounded: c.Bounded, SkipGaps: c.SkipGaps, AcceptableLag: cmp.Or(c.AcceptableLag, 10_000)},
		AtLeastOnce: c.AtLeastOnce, CommitEvery: cmp.Or(c.CommitEvery, 100*time.Millisecond), Linger: c.Linger,
		Standbys: c.Standbys, MaxWarmups: cmp.Or(c.MaxWarmups, 2), InstanceID: c.InstanceID, SessionTimeout: cmp.Or(c.SessionTimeout, 10*time.Second),
		Client: &admin.Config{
			Brokers: c.Brokers, Application: c.Application, TLS: c.TLS, SASL: c.SASL, EncryptedElsewhere: c.EncryptedElsewhere, ClientOptions: c.ClientOptions,
			ConnectTimeout: cmp.Or(c.ConnectTimeout, 10*time.Second), TransactionTimeout: cmp.Or(c.TransactionTimeout, time.Minute),
			ReplicationFactor: c.ReplicationFactor, MaxRecordBytes: cmp.Or(c.MaxRecordBytes, 1<<20), Logger: shared.Logger,
			Workers: func() int { return cmp.Or(c.Workers, runtime.GOMAXPROCS(0)) },
		},
	}
	for _, err := range checked.Client.Check() {
		wrong("%w", err)
	}
	if checked.CommitEvery > checked.Client.TransactionTimeout/2 {
		wrong("CommitEvery is %v, so transactions would time out; raise TransactionTimeout to at least twice that", checked.CommitEvery)
	}
	return checked, errors.Join(errs...)
}
