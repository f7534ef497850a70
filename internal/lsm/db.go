// Package lsm is a log-structured merge tree for the state of one task.
//
// Writes gather in a memtable, which becomes a run: a sorted file that never changes.
// Runs of like size are merged in the background. docs/formats.md describes a run.
//
// It is made for working state, and leaves out what a database needs for anything
// else. There is no write-ahead log and nothing is synced, because only snapshots
// count. There is no block cache, because the working set above it has the keys in use
// and the system's page cache has the rest. So a lookup is one small read.
package lsm

import (
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

// A File holds a run. It is written once, and may then be read by several goroutines.
type File interface {
	io.Writer
	io.ReaderAt

	// ReadCached is ReadAt if that need not wait for the disk, which cold says that it must.
	// Where the system cannot tell, it is neither done nor cold.
	ReadCached(p []byte, offset int64) (done, cold bool)

	// WillNeed starts to bring a range into the page cache.
	WillNeed(offset, size int64)

	// Close deletes it.
	Close() error
}

// Config describes a DB.
type Config struct {
	Create func() (File, error)

	// MemoryBytes covers the memtables, and the indexes and filters of runs.
	MemoryBytes int

	Counters *Counters
}

// Counters add up what several DBs do.
type Counters struct {
	BlockHits, BlockMisses   atomic.Int64 // a hit is a block that was the last one read from its run
	Read, Flushed, Compacted atomic.Int64 // bytes
	Stalls, Stalled          atomic.Int64 // waits of the writer, and their nanoseconds
	DiskBytes, MemoryBytes   atomic.Int64
}

const (
	minMemtableBytes = 64 << 10
	maxMemtableBytes = 32 << 20
	maxRowBytes      = 1 << 30

	// maxRuns is where writes wait for compactions.
	maxRuns = 40
)

// ErrClosed is the error of a DB that has been closed.
var ErrClosed = errors.New("it is closed")

// A DB maps keys to values, in the order of the keys. One goroutine at a time may use it.
// After a failure of its files, it is good only for closing.
//
// Each key starts with its group: the part by which it is looked up. That is all of a
// key that [DB.Get] is to find, and a prefix for keys that are scanned together.
// Filters of the groups spare most runs a read. A key's group must never change.
type DB struct {
	cfg           Config
	memtableBytes int

	mem      *memtable
	merger   merger
	snapshot *Snapshot // the last one
	misses   pageCacheMisses
	lines    []*line
	touched  byte // keeps the compiler from dropping the loads of linesOf

	failure    atomic.Pointer[error]
	background sync.WaitGroup
	pinning    sync.Mutex
	counted    atomic.Int64 // its part of Counters.MemoryBytes

	mu          sync.Mutex
	changed     sync.Cond
	frozen      []*memtable // being flushed, newest first
	spare       *memtable
	runs        []*run // newest first; replaced, never changed
	compactions int
}

// New returns an empty DB.
func New(cfg Config) *DB {
	// One memtable fills while another is flushed.
	d := &DB{cfg: cfg, memtableBytes: min(max(cfg.MemoryBytes/6, minMemtableBytes), maxMemtableBytes)}
	d.mem, d.changed.L = newMemtable(d.memtableBytes), &d.mu
	return d
}

// Restore gives a new DB the files of a [Snapshot], which it closes in any case.
func (d *DB) Restore(files []SizedFile) error {
	for _, f := range files {
		r, err := openRun(f, d.cfg.Counters)
		if d.fail(err); err == nil {
			d.runs = append([]*run{r}, d.runs...)
		}
	}
	d.pin()
	return d.err()
}

// Set writes a row. Its group is so many of the key's bytes.
func (d *DB) Set(key []byte, group int, value []byte) error {
	if size := len(key) + len(value); size > maxRowBytes {
		return &RowSizeError{size}
	}
	d.mem.put(&row{key: key, group: group, value: value})
	return d.wrote()
}

// A RowSizeError refuses a row, and leaves the DB as it was.
type RowSizeError struct{ size int }

func (e *RowSizeError) Error() string {
	return fmt.Sprintf("a row of %d bytes is over the lsm backend's limit of %d; spread it over several keys", e.size, maxRowBytes)
}

// Delete removes a row, if there is one.
func (d *DB) Delete(key []byte, group int) error {
	d.mem.put(&row{key: key, group: group, deleted: true})
	return d.wrote()
}

// DeletePrefix removes all the rows whose keys start with prefix.
func (d *DB) DeletePrefix(prefix []byte) error {
	d.mem.deletePrefix(prefix)
	return d.wrote()
}

func (d *DB) wrote() error {
	if d.mem.bytes() < d.memtableBytes {
		return d.err()
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.behind() {
		began := time.Now()
		for d.behind() {
			d.changed.Wait()
		}
		d.cfg.Counters.Stalls.Add(1)
		d.cfg.Counters.Stalled.Add(int64(time.Since(began)))
	}
	d.freeze()
	return d.err()
}

// behind reports whether the writer must wait for the background.
func (d *DB) behind() bool {
	return d.err() == nil && (len(d.frozen) > 0 || len(d.runs) >= maxRuns && d.compactions > 0)
}

// fail records err, unless it is nil or not the first.
func (d *DB) fail(err error) {
	if err != nil {
		d.failure.CompareAndSwap(nil, new(err))
	}
}

func (d *DB) err() error {
	if err := d.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// Close deletes the files. No Snapshot may be in use.
func (d *DB) Close() {
	d.fail(ErrClosed)
	d.background.Wait()
	if d.snapshot != nil {
		d.snapshot.Release()
	}
	release(d.runs)
	d.runs, d.frozen, d.spare, d.merger, d.mem = nil, nil, nil, merger{}, newMemtable(d.memtableBytes)
	d.cfg.Counters.MemoryBytes.Add(-d.counted.Swap(0))
}
