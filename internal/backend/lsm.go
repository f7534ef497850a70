package backend

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"regexp"
	"runtime"
	"strconv"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/millrace-streams/millrace/internal/checkpoint"
)

const (
	// pebbleFormat is part of the checkpoint format: Pebble upgrades a
	// database for good when it opens it.
	pebbleFormat = pebble.FormatTableFormatV6

	defaultMemoryBytes = 64 << 20
	minMemTableBytes   = 256 << 10
	maxMemTableBytes   = 64 << 20
	maxOpenTables      = 512
)

// LSMConfig configures the databases of one process.
type LSMConfig struct {
	// Dir is a disposable working directory that no other LSM is using.
	// Empty means a file system in memory.
	Dir string

	// MemoryBytes covers the block cache and all memtables. The default is
	// 64 MiB, and the least is 1 MiB for each instance.
	MemoryBytes int64

	// Instances is how many will be open at once.
	Instances int

	// Logger receives Pebble's log at debug level. Nil discards it.
	Logger *slog.Logger
}

// An LSM opens Pebble databases that share one memory budget. It is safe for
// concurrent use.
type LSM struct {
	cfg   LSMConfig
	fs    vfs.FS
	cache *pebble.Cache
	files *pebble.FileCache

	counters counters
	trimmer  *trimmer

	mu     sync.Mutex
	opened int // instances ever opened
	live   map[*database]struct{}
	closed bool
}

// NewLSM returns an LSM, which must be closed.
func NewLSM(cfg LSMConfig) *LSM {
	cfg.Instances = max(cfg.Instances, 1)
	cfg.MemoryBytes = max(cmp.Or(cfg.MemoryBytes, defaultMemoryBytes), 4*minMemTableBytes*int64(cfg.Instances))
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	l := &LSM{
		cfg:     cfg,
		fs:      vfs.Default,
		cache:   pebble.NewCache(cfg.MemoryBytes),
		files:   pebble.NewFileCache(min(runtime.GOMAXPROCS(0), 8), maxOpenTables),
		trimmer: &trimmer{every: max(cfg.MemoryBytes/2, defaultMemoryBytes)},
		live:    map[*database]struct{}{},
	}
	if cfg.Dir == "" {
		l.fs, l.cfg.Dir = vfs.NewMem(), "/"
	}
	return l
}

// Open returns an Instance with the content of a snapshot, or an empty one if
// there are no blobs. It also implements state.Disk.
func (l *LSM) Open(ctx context.Context, log *checkpoint.Log, from []checkpoint.Blob) (Instance, error) {
	d, err := l.reserve()
	if err != nil {
		return nil, err
	}
	if err := d.open(ctx, log, from); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	d.setMeasurable(true)
	return d, nil
}

var instanceDir = regexp.MustCompile(`^db-\d+$`)

// reserve gives a database its directory, after clearing away those that an
// earlier process left.
func (l *LSM) reserve() (*database, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return nil, errClosed
	}
	if l.opened == 0 {
		if err := l.removeStale(); err != nil {
			return nil, fmt.Errorf("prepare the lsm working directory %s: %w", l.cfg.Dir, err)
		}
	}
	l.opened++
	dir := l.fs.PathJoin(l.cfg.Dir, "db-"+strconv.Itoa(l.opened))
	d := &database{lsm: l, dir: dir, health: newHealth(dir, l.cfg.Logger), scheduler: newScheduler(), keyFilter: keyFilter{maxAbsent: missesBeforeFilter}}
	l.live[d] = struct{}{}
	return d, nil
}

func (l *LSM) removeStale() error {
	if err := l.fs.MkdirAll(l.cfg.Dir, 0o777); err != nil {
		return err
	}
	names, err := l.fs.List(l.cfg.Dir)
	for _, name := range names {
		if instanceDir.MatchString(name) {
			err = errors.Join(err, l.fs.RemoveAll(l.fs.PathJoin(l.cfg.Dir, name)))
		}
	}
	return err
}

func (l *LSM) release(d *database) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.live, d)
}

// Close closes the instances that are still open, which must be out of use,
// and frees the caches.
func (l *LSM) Close() error {
	l.mu.Lock()
	live, closed := l.live, l.closed
	l.live, l.closed = nil, true
	l.mu.Unlock()
	if closed {
		return nil
	}
	var err error
	for d := range live {
		err = errors.Join(err, d.Close())
	}
	l.files.Unref()
	l.cache.Unref()
	return err
}

// memTableBytes leaves a quarter of the budget to blocks even when each
// database has a memtable filling, one flushing and one kept for reuse.
// Pebble takes them out of the block cache.
func (l *LSM) memTableBytes() int {
	return int(min(l.cfg.MemoryBytes/int64(4*l.cfg.Instances), maxMemTableBytes))
}

func (l *LSM) options(d *database) *pebble.Options {
	var stalled time.Time // Pebble has one writer here.
	opts := &pebble.Options{
		FS:                    scratchFS{FS: l.fs, health: d.health, read: &l.counters.read, trimmer: l.trimmer},
		Cache:                 l.cache,
		FileCache:             l.files,
		FormatMajorVersion:    pebbleFormat,
		DisableWAL:            true,
		MemTableSize:          uint64(l.memTableBytes()),
		MaxManifestFileSize:   32 << 10, // Every snapshot copies it.
		L0CompactionThreshold: 8,
		L0StopWritesThreshold: math.MaxInt32, // See database.throttle.
		Logger:                d.health,
		EventListener: &pebble.EventListener{
			BackgroundError: d.health.backgroundError,
			DataCorruption:  func(info pebble.DataCorruptionInfo) { d.health.fail(fmt.Errorf("%s: %w", info.Path, info.Details)) },
			WriteStallBegin: func(pebble.WriteStallBeginInfo) { stalled = time.Now() },
			WriteStallEnd:   func() { l.counters.stall(stalled) },
			FlushEnd: func(info pebble.FlushInfo) {
				l.trimmer.churn(int(info.InputBytes))
				d.flushed.Store(true)
				d.scheduler.poke()
			},
			TableStatsLoaded: func(pebble.TableStatsInfo) { d.scheduler.poke() },
		},
	}
	// A lookup is quickest if it can stay in one open table at each sublevel.
	// Below them tables start small, since each has one filter that is read whole.
	opts.TargetFileSizes[0], opts.TargetFileSizes[1], opts.FlushSplitBytes = 8<<20, 4<<20, 1<<30
	// Pebble goes by how many tables overlap at one key, which stays low if keys rise
	// with time. Counting tables too makes it want the compaction that throttle awaits.
	opts.L0CompactionFileThreshold = deepSublevels
	opts.Experimental.CompactionScheduler = d.scheduler
	opts.Experimental.ReadSamplingMultiplier = -1        // Reads alone must not cause uploads.
	opts.Levels[0].FilterPolicy = bloom.FilterPolicy(10) // Lower levels inherit it.
	return opts
}
