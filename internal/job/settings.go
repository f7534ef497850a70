package job

import (
	"cmp"
	"context"
	"log/slog"
	"reflect"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/checkpoint"
)

// Settings are what the runtimes' Configs have in common. They are the fields of
// local.Config, which documents them, in the same order.
type Settings struct {
	StateDir           string
	Application        string
	Checkpoints        string
	OpenBucket         func(ctx context.Context, url string) (millrace.Bucket, error)
	KeepCheckpoints    int
	FromSavepoint      string
	ResumeAt           map[string]millrace.Resume
	DropUnclaimedState bool
	Backend            millrace.Backend
	Partitions         int
	Workers            int
	CheckpointEvery    time.Duration
	CacheBytes         int64
	NoCache            bool
	MemoryBytes        int64
	MaxAhead           time.Duration
	MaxLead            int64
	NoAlignment        bool
	StallAfter         time.Duration
	StopTimeout        time.Duration
	Logger             *slog.Logger
}

// The defaults that other packages need to know.
const (
	DefaultCacheBytes = 10 << 20
	DefaultStallAfter = time.Minute
)

// MaxPartitions keeps the queues and watermarks between two stages, one for each
// pair of tasks, within reason.
const MaxPartitions = 1024

// WithDefaults fills in the settings that are zero. Afterwards, a CacheBytes or
// MaxLead of zero means that the feature is off. Partitions and Workers are left to
// the runtime, which also sets any default of its own beforehand.
func (s Settings) WithDefaults() Settings {
	s.CheckpointEvery = cmp.Or(s.CheckpointEvery, 5*time.Second)
	if s.MemoryBytes == 0 {
		s.MemoryBytes = defaultMemoryBytes()
	}
	s.MaxAhead = cmp.Or(s.MaxAhead, time.Hour)
	s.StallAfter = cmp.Or(s.StallAfter, DefaultStallAfter)
	s.StopTimeout = cmp.Or(s.StopTimeout, 30*time.Second)
	s.Logger = cmp.Or(s.Logger, slog.Default())
	if s.CacheBytes = cmp.Or(s.CacheBytes, DefaultCacheBytes); s.NoCache {
		s.CacheBytes = 0
	}
	if s.MaxLead = cmp.Or(s.MaxLead, 1<<17); s.NoAlignment {
		s.MaxLead = 0
	}
	return s
}

// Check passes each mistake in the Settings to wrong. config is the runtime's whole
// Config, none of whose numbers may be negative. partitionsAdvice ends the message
// for too many Partitions.
func (s *Settings) Check(config any, partitionsAdvice string, wrong func(format string, args ...any)) {
	if s.Backend < millrace.Auto || s.Backend > millrace.LSM {
		wrong("Backend is %v; use millrace.Auto, millrace.Memory or millrace.LSM", s.Backend)
	}
	if s.Partitions > MaxPartitions {
		wrong("Partitions is %d; use at most %d%s", s.Partitions, MaxPartitions, partitionsAdvice)
	}
	for field, value := range reflect.ValueOf(config).Fields() {
		if value.CanInt() && value.Int() < 0 {
			wrong("%s is negative; make it positive, or zero for the default", field.Name)
		}
	}
}

// OpenStorage opens the location of checkpoints or of a savepoint.
func (s *Settings) OpenStorage(ctx context.Context, location string) (_ checkpoint.Storage, release func() error, _ error) {
	return checkpoint.OpenStorage(ctx, location, s.OpenBucket)
}
