package backend

import (
	"bufio"
	"errors"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// scratchFS is the file system of a database that is never opened again, so
// nothing is synced.
//
// It also hides failed writes from Pebble, which would retry a flush for ever
// or treat the failure as fatal, and reports them to health instead. Pebble
// then finishes its work and can be closed, and as every call checks health
// last, nothing read or uploaded after a lost write is used.
type scratchFS struct {
	vfs.FS
	health  *health
	read    *atomic.Int64 // bytes
	trimmer *trimmer
}

func (s scratchFS) Open(name string, opts ...vfs.OpenOption) (vfs.File, error) {
	f, err := s.FS.Open(name, opts...)
	if err != nil {
		return nil, err
	}
	return countedFile{f, s.read, s.trimmer}, nil
}

type countedFile struct {
	vfs.File
	read    *atomic.Int64
	trimmer *trimmer
}

func (f countedFile) ReadAt(p []byte, offset int64) (int, error) {
	n, err := f.File.ReadAt(p, offset)
	f.read.Add(int64(n))
	f.trimmer.churn(n)
	return n, err
}

func (s scratchFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	f, err := s.FS.Create(name, category)
	if err != nil {
		s.health.fail(err)
		f = vfs.NewMemFile(nil)
	}
	if isTable(name) {
		f = bufferedFile{f, bufio.NewWriterSize(f, tableWriteBytes)}
	}
	return scratchFile{File: f, health: s.health}, nil
}

// tableWriteBytes spares the system call that Pebble makes for each block.
const tableWriteBytes = 128 << 10

// A bufferedFile is a table, which nothing reads until it is closed.
type bufferedFile struct {
	vfs.File
	buffer *bufio.Writer
}

func (f bufferedFile) Write(p []byte) (int, error) { return f.buffer.Write(p) }

func (f bufferedFile) Close() error { return errors.Join(f.buffer.Flush(), f.File.Close()) }

func (s scratchFS) OpenDir(name string) (vfs.File, error) {
	f, err := s.FS.OpenDir(name)
	if err != nil {
		return nil, err
	}
	return scratchFile{File: f, health: s.health}, nil
}

// Remove cannot fail: a file left over goes with its directory at Close.
func (s scratchFS) Remove(name string) error {
	if err := s.FS.Remove(name); err != nil {
		s.health.Infof("%v", err)
	}
	return nil
}

func (s scratchFS) Unwrap() vfs.FS { return s.FS }

type scratchFile struct {
	vfs.File
	health *health
}

func (f scratchFile) Write(p []byte) (int, error) {
	if f.health.err() == nil {
		_, err := f.File.Write(p)
		f.health.fail(err)
	}
	return len(p), nil
}

func (f scratchFile) Close() error {
	f.health.fail(f.File.Close())
	return nil
}

func (scratchFile) Preallocate(_, _ int64) error { return nil }
func (scratchFile) Sync() error                  { return nil }
func (scratchFile) SyncData() error              { return nil }
func (scratchFile) SyncTo(int64) (bool, error)   { return true, nil }
