package backend

import (
	"bytes"
	"errors"
	"os"

	"github.com/millrace-streams/millrace/internal/lsm"
)

// A diskFile is an [lsm.File] in the working directory. It is never synced, since no
// later process opens it.
type diskFile struct {
	*os.File
	fd int
}

func createFile(path string) (lsm.File, error) {
	return openFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL)
}

func openFile(path string, flag int) (lsm.File, error) {
	f, err := os.OpenFile(path, flag, 0o666)
	if err != nil {
		return nil, err
	}
	file := diskFile{f, int(f.Fd())}
	file.adviseRandom()
	return file, nil
}

func (f diskFile) Close() error { return errors.Join(f.File.Close(), os.Remove(f.Name())) }

// A memoryFile is an [lsm.File] for tests that have no directory.
type memoryFile struct{ bytes.Buffer }

func (f *memoryFile) ReadAt(p []byte, offset int64) (int, error) {
	return bytes.NewReader(f.Bytes()).ReadAt(p, offset)
}

func (*memoryFile) ReadCached([]byte, int64) (done, cold bool) { return false, false }

func (*memoryFile) WillNeed(_, _ int64) {}

func (*memoryFile) Close() error { return nil }
