package checkpoint

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
)

// KeepCopies has the Log keep the blobs of its newest checkpoint in a local
// directory too, and read from there. It precedes any other use.
//
// Copies are never synced and never trusted: one that is missing or fails its
// checksum is fetched again, and a failure to write one is no error.
func (l *Log) KeepCopies(path string) {
	l.copies = &dir{fs: osFileSystem{}, path: filepath.Clean(path)}
}

// keep makes the copy of a blob, as a link to the file at path if it can.
func (l *Log) keep(b Blob, path string, content io.ReadSeeker) {
	if l.copies == nil || os.MkdirAll(l.copies.path, 0o777) != nil {
		return
	}
	if path != "" && os.Link(path, l.copies.Locate(b.Name)) == nil {
		return
	}
	if _, err := content.Seek(0, io.SeekStart); err == nil {
		_ = l.writeCopy(b, func(w io.Writer) error { return copyTo(w)(content) })
	}
}

// writeCopy replaces a copy without changing its file, which may be linked.
func (l *Log) writeCopy(b Blob, fill func(io.Writer) error) error {
	temp := l.copies.Locate(randomName(tempPrefix))
	if err := os.MkdirAll(l.copies.path, 0o777); err != nil {
		return err
	}
	f, err := l.copies.fs.Create(temp)
	if err != nil {
		return err
	}
	if err = errors.Join(fill(f), f.Close()); err == nil {
		err = os.Rename(temp, l.copies.Locate(b.Name))
	}
	if err != nil {
		_ = os.Remove(temp)
	}
	return err
}

func (l *Log) copyIsWhole(ctx context.Context, b Blob) bool {
	return l.copies != nil && !b.empty() && l.stream(ctx, l.copies, b, copyTo(io.Discard)) == nil
}

// fetch reports whether there is a verified copy of b, and makes one if need be.
func (l *Log) fetch(ctx context.Context, b Blob) (bool, error) {
	if l.copies == nil || b.empty() {
		return false, nil
	}
	if l.copyIsWhole(ctx, b) {
		return true, nil
	}
	err := l.writeCopy(b, func(w io.Writer) error { return l.stream(ctx, l.storage, b, copyTo(w)) })
	if _, local := errors.AsType[*os.PathError](err); local {
		return false, nil // If it was the storage's after all, the next read says so.
	}
	return err == nil, err
}

// TrustLinks says whether [Log.LinkBlob] may link a blob of a local directory
// without reading it, for a caller whose files have checksums of their own.
func (l *Log) TrustLinks(trust bool) { l.trusting = trust }

// LinkBlob puts a verified blob at path without copying it, if it can. The file
// must never be changed.
func (l *Log) LinkBlob(ctx context.Context, b Blob, path string) (linked bool, _ error) {
	if d, ok := l.storage.(*dir); ok && d.fs == (osFileSystem{}) && l.copies == nil && !b.empty() {
		if os.Link(d.Locate(b.Name), path) != nil {
			return false, nil //nolint:nilerr // It is on another file system, or the next read says what is wrong.
		}
		if l.trusting {
			return true, nil
		}
		return true, l.stream(ctx, d, b, copyTo(io.Discard))
	}
	copied, err := l.fetch(ctx, b)
	return copied && os.Link(l.copies.Locate(b.Name), path) == nil, err
}

// reupload puts back, from the local copies, the blobs that the storage has lost.
// Later checkpoints would share them. The restore reports any that it cannot upload.
func (l *Log) reupload(ctx context.Context, m *Manifest, found listing) {
	for b := range m.Blobs() {
		if found.has(b) || !l.copyIsWhole(ctx, b) {
			continue
		}
		if f, err := os.Open(l.copies.Locate(b.Name)); err == nil {
			_ = l.storage.Put(ctx, b.Name, f)
			_ = f.Close()
		}
	}
}

// pruneCopies deletes the copies that m does not need.
func (l *Log) pruneCopies(needed map[string]bool) {
	if l.copies == nil {
		return
	}
	names, _ := l.copies.fs.List(l.copies.path)
	for _, name := range slices.DeleteFunc(classify(names).random, func(name string) bool { return needed[name] }) {
		_ = os.Remove(l.copies.Locate(name))
	}
}
