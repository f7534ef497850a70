package checkpoint

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/millrace-streams/millrace/internal/statedir"
)

// Dir returns a Storage that keeps each object as a file in one directory,
// which the first write creates. The file system must support hard links.
func Dir(path string) Storage {
	return &dir{fs: osFileSystem{}, path: filepath.Clean(path)}
}

type dir struct {
	fs   fileSystem
	path string

	mu   sync.Mutex
	made bool
}

func (d *dir) Locate(name string) string { return filepath.Join(d.path, name) }

func (d *dir) Put(ctx context.Context, name string, r io.ReadSeeker) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := d.ensure(); err != nil {
		return err
	}
	f, err := d.fs.Create(d.Locate(name))
	if err != nil {
		return err
	}
	if _, err = io.Copy(f, r); err == nil {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err != nil {
		_ = d.fs.Remove(d.Locate(name)) // Frees a full disk now; Prune would later.
	}
	return err
}

func (d *dir) PutIfAbsent(ctx context.Context, name string, data []byte) error {
	// Another job's first Prune may take the temporary file away.
	if err := d.link(ctx, name, data); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return d.link(ctx, name, data)
}

func (d *dir) link(ctx context.Context, name string, data []byte) error {
	temp := randomName(tempPrefix)
	if err := d.Put(ctx, temp, bytes.NewReader(data)); err != nil {
		return err
	}
	defer func() { _ = d.fs.Remove(d.Locate(temp)) }() // Prune removes what this leaves.

	// Put syncs content only. Its names must be on disk before this one can be.
	if err := d.fs.SyncDir(d.path); err != nil {
		return err
	}
	// Unlike a rename, a link refuses to replace its target.
	if err := d.fs.Link(d.Locate(temp), d.Locate(name)); err != nil {
		if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, fs.ErrPermission) {
			return fmt.Errorf("%w; keep checkpoints on a file system that has hard links", err)
		}
		return err
	}
	return d.fs.SyncDir(d.path)
}

func (d *dir) Get(ctx context.Context, name string) (io.ReadCloser, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return d.fs.Open(d.Locate(name))
}

func (d *dir) List(ctx context.Context) ([]string, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	names, err := d.fs.List(d.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	// A process killed just after its link leaves a manifest that a power cut
	// could still take back, after we had committed output on its word.
	return names, d.fs.SyncDir(d.path)
}

func (d *dir) Delete(ctx context.Context, names ...string) error {
	if len(names) == 0 {
		return nil
	}
	for _, name := range names {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := d.fs.Remove(d.Locate(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return d.fs.SyncDir(d.path)
}

func (d *dir) ensure() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.made {
		return nil
	}
	path, err := filepath.Abs(d.path)
	if err != nil {
		return err
	}
	err = d.mkdirAll(path)
	d.made = err == nil
	return err
}

// mkdirAll creates path and makes the whole way to it durable, since whoever
// made the parents may not have synced them.
func (d *dir) mkdirAll(path string) error {
	parent := filepath.Dir(path)
	if parent == path {
		return nil
	}
	if err := d.mkdirAll(parent); err != nil {
		return err
	}
	switch err := d.fs.Mkdir(path); {
	case err == nil:
		return d.fs.SyncDir(parent)
	case errors.Is(err, fs.ErrExist):
		_ = d.fs.SyncDir(parent) // It may be read-only, or not ours to open.
		return nil
	default:
		return err
	}
}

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
