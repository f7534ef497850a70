package checkpoint

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"sync"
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
