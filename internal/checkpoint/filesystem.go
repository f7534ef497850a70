package checkpoint

import (
	"io"
	"os"

	"github.com/millrace-streams/millrace/internal/statedir"
)

// fileSystem is every file operation of [Dir], so that tests can fail each.
type fileSystem interface {
	Mkdir(path string) error
	Create(path string) (file, error) // fails if the path exists
	Open(path string) (io.ReadCloser, error)
	Link(from, to string) error
	Remove(path string) error
	List(dir string) ([]string, error)
	SyncDir(dir string) error
}

type file interface {
	io.WriteCloser
	Sync() error
}

type osFileSystem struct{}

func (osFileSystem) Mkdir(path string) error { return os.Mkdir(path, 0o777) }

func (osFileSystem) Create(path string) (file, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
}

func (osFileSystem) Open(path string) (io.ReadCloser, error) { return os.Open(path) }

func (osFileSystem) Link(from, to string) error { return os.Link(from, to) }

func (osFileSystem) Remove(path string) error { return os.Remove(path) }

func (osFileSystem) List(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	names := make([]string, len(entries))
	for i, e := range entries {
		names[i] = e.Name()
	}
	return names, err
}

func (osFileSystem) SyncDir(dir string) error { return statedir.Sync(dir) }
