package backend

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"sync"
	"time"

	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/lsm"
	"github.com/millrace-streams/millrace/internal/state"
)

const defaultMemoryBytes = 64 << 20

// LSMConfig configures the databases of one process.
type LSMConfig struct {
	// Dir is a disposable working directory that no other LSM is using. It is
	// made when it is first needed. Empty keeps the files in memory.
	Dir string

	// MemoryBytes is shared evenly among the Instances that will be open at once.
	// The default is 64 MiB.
	MemoryBytes int64
	Instances   int
}

// An LSM opens databases that share a directory and a memory budget. It is safe for
// concurrent use.
type LSM struct {
	cfg       LSMConfig
	counters  lsm.Counters
	create    func(path string) (lsm.File, error)
	blobBytes int64

	mu     sync.Mutex
	named  int // files ever named
	live   map[*Database]struct{}
	closed bool
}

// NewLSM returns an LSM, which must be closed.
func NewLSM(cfg LSMConfig) *LSM {
	l := &LSM{cfg: cfg, create: createFile, blobBytes: maxBlobBytes, live: map[*Database]struct{}{}}
	if cfg.Dir == "" {
		l.create = func(string) (lsm.File, error) { return new(memoryFile), nil }
	}
	return l
}

// Open returns a Database for the rows of stores, with those of the blobs that any
// backend has saved. Without stores, it is only for reading the rows in order.
func (l *LSM) Open(ctx context.Context, stores *state.Set, log *checkpoint.Log, from []checkpoint.Blob) (*Database, error) {
	d := &Database{lsm: l, stores: stores}
	d.db = lsm.New(lsm.Config{
		Create:      l.newFile,
		MemoryBytes: int(cmp.Or(l.cfg.MemoryBytes, defaultMemoryBytes)) / max(l.cfg.Instances, 1),
		Counters:    &l.counters,
	})
	l.mu.Lock()
	closed := l.closed
	l.live[d] = struct{}{}
	l.mu.Unlock()
	var err error
	switch {
	case closed:
		err = errClosed
	case AreRuns(from):
		err = d.restore(ctx, log, from)
	default:
		err = l.Copy(ctx, log, from, d)
	}
	if err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

// Copy writes the rows of the blobs that any backend has saved to another.
func (l *LSM) Copy(ctx context.Context, log *checkpoint.Log, from []checkpoint.Blob, to state.Backend) error {
	switch {
	case IsLog(from):
		return Replay(ctx, log, from, to)
	case !AreRuns(from):
		return l.copyPebble(ctx, log, from, to)
	}
	d, err := l.Open(ctx, nil, log, from)
	if err != nil {
		return err
	}
	return errors.Join(d.Rows(nil, to.Set), d.Close())
}

// workName matches what this release and earlier ones keep in the working directory.
var workName = regexp.MustCompile(`^(run|db)-\d+$`)

// newPath names a file, after clearing away those that an earlier process left.
func (l *LSM) newPath(kind string) (string, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.named == 0 && l.cfg.Dir != "" {
		if err := l.removeStale(); err != nil {
			return "", err
		}
	}
	l.named++
	return filepath.Join(l.cfg.Dir, kind+"-"+strconv.Itoa(l.named)), nil
}

func (l *LSM) removeStale() error {
	if err := os.MkdirAll(l.cfg.Dir, 0o777); err != nil {
		return err
	}
	entries, err := os.ReadDir(l.cfg.Dir)
	for _, e := range entries {
		if workName.MatchString(e.Name()) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(l.cfg.Dir, e.Name())))
		}
	}
	return err
}

func (l *LSM) newFile() (lsm.File, error) {
	path, err := l.newPath(runFile)
	if err != nil {
		return nil, err
	}
	f, err := l.create(path)
	if err != nil {
		return nil, err
	}
	return &run{File: f, path: path, blobBytes: l.blobBytes}, nil
}

// explain adds the place and the remedy to a failure of the working disk.
func (l *LSM) explain(err error) error {
	if _, ok := errors.AsType[*lsm.RowSizeError](err); ok || err == nil {
		return err
	}
	if errors.Is(err, lsm.ErrClosed) {
		return errClosed
	}
	return fmt.Errorf("lsm state in %s: %w; check that disk and its free space, then run again to go on from the last checkpoint", l.cfg.Dir, err)
}

// Stats describe an LSM's databases together. local.LSMStats documents them.
type Stats struct {
	CacheHits, CacheMisses                  int64
	BytesRead, BytesWritten, BytesCompacted int64
	Stalls                                  int64
	Stalled                                 time.Duration
	DiskBytes, MemoryBytes                  int64
}

// Stats may be called at any time.
func (l *LSM) Stats() Stats {
	c := &l.counters
	return Stats{
		CacheHits: c.BlockHits.Load(), CacheMisses: c.BlockMisses.Load(),
		BytesRead: c.Read.Load(), BytesWritten: c.Flushed.Load(), BytesCompacted: c.Compacted.Load(),
		Stalls: c.Stalls.Load(), Stalled: time.Duration(c.Stalled.Load()),
		DiskBytes: c.DiskBytes.Load(), MemoryBytes: c.MemoryBytes.Load(),
	}
}

// Close closes the databases that are still open, which must be out of use.
func (l *LSM) Close() error {
	l.mu.Lock()
	live := l.live
	l.live, l.closed = map[*Database]struct{}{}, true
	l.mu.Unlock()
	for d := range live {
		d.db.Close()
	}
	return nil
}
