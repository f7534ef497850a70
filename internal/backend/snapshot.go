package backend

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/sync/errgroup"

	"github.com/millrace-streams/millrace/internal/checkpoint"
)

// transfers bounds the files that one database uploads or downloads at once.
const transfers = 3

// A pendingSnapshot is a snapshot of a database being taken in the background.
type pendingSnapshot struct {
	applied chan struct{} // closed once reads see the writes before it
	done    chan struct{} // closed once later writes cannot get into it
}

func (d *database) liveDir() string { return d.lsm.fs.PathJoin(d.dir, "live") }

func (d *database) snapshotDir() string { return d.lsm.fs.PathJoin(d.dir, "snapshot") }

// Snapshot has no use for renewal: compactions drop what is obsolete.
func (d *database) Snapshot(bool) (Upload, error) {
	if err := d.health.err(); err != nil {
		return nil, err
	}
	if d.chain.pending.Load() {
		return nil, errUnfinished
	}
	d.closeIterators() // They pin tables that compactions have replaced.
	if !d.dirty {
		return d.chain.extend(func(context.Context, *checkpoint.Log) ([]checkpoint.Blob, error) {
			return d.chain.blobs, nil
		}), nil
	}
	batch, c := d.batch, &pendingSnapshot{applied: make(chan struct{}), done: make(chan struct{})}
	d.batch, d.pendingSnapshot, d.dirty = d.db.NewBatch(), c, false
	go d.take(c, batch)
	return d.chain.extend(func(ctx context.Context, log *checkpoint.Log) ([]checkpoint.Blob, error) {
		select {
		case <-c.done:
			return d.upload(ctx, log)
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}), nil
}

func (d *database) take(c *pendingSnapshot, batch *pebble.Batch) {
	defer close(c.done)
	d.apply(batch)
	d.health.fail(batch.Close())
	close(c.applied)
	if d.health.err() != nil {
		return
	}
	// Without a write-ahead log, a checkpoint has only what was flushed.
	flushed, err := d.db.AsyncFlush()
	d.health.fail(err)
	select {
	case <-flushed:
		d.health.fail(d.db.Checkpoint(d.snapshotDir()))
	case <-d.health.failed:
	}
}

func (d *database) awaitSnapshot() {
	if d.pendingSnapshot == nil {
		return
	}
	select {
	case <-d.pendingSnapshot.done:
	default:
		defer d.lsm.counters.stall(time.Now())
		<-d.pendingSnapshot.done
	}
	d.pendingSnapshot = nil
}

// upload stores the files of the last snapshot, except tables already stored.
//
// Pebble gives a number to one table only while it is open, and after a
// restore skips those that it inherited. So a file name identifies a table
// between one snapshot and the next, which is all it is used for.
func (d *database) upload(ctx context.Context, log *checkpoint.Log) ([]checkpoint.Blob, error) {
	fs := d.lsm.fs
	names, err := fs.List(d.snapshotDir())
	if err := d.health.check(err); err != nil {
		return nil, err
	}
	slices.Sort(names)
	tables := map[string]checkpoint.Blob{}
	for _, b := range d.chain.blobs {
		if isTable(b.File) {
			tables[b.File] = b
		}
	}
	// Open is given its options.
	names = slices.DeleteFunc(names, func(name string) bool { return strings.HasPrefix(name, "OPTIONS-") })
	blobs := make([]checkpoint.Blob, len(names))
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(transfers)
	for i, name := range names {
		var stored bool
		if blobs[i], stored = tables[name]; !stored {
			g.Go(func() (err error) {
				blobs[i], err = d.uploadFile(ctx, log, name)
				return err
			})
		}
	}
	if err := g.Wait(); err != nil {
		return nil, err
	}
	return blobs, d.health.check(fs.RemoveAll(d.snapshotDir()))
}

func (d *database) uploadFile(ctx context.Context, log *checkpoint.Log, name string) (checkpoint.Blob, error) {
	path := d.lsm.fs.PathJoin(d.snapshotDir(), name)
	f, err := d.lsm.fs.Open(path)
	if err != nil {
		return checkpoint.Blob{}, d.health.check(err)
	}
	defer func() { _ = f.Close() }()
	info, err := f.Stat()
	if err != nil || info.Size() == 0 {
		return checkpoint.Blob{File: name}, d.health.check(err)
	}
	if d.lsm.fs != vfs.Default {
		path = ""
	}
	return log.WriteFile(ctx, name, path, io.NewSectionReader(f, 0, info.Size()))
}

// open downloads a snapshot and starts Pebble on it.
func (d *database) open(ctx context.Context, log *checkpoint.Log, from []checkpoint.Blob) error {
	opts := d.lsm.options(d)
	if err := d.health.check(opts.FS.MkdirAll(d.liveDir(), 0o777)); err != nil {
		return err
	}
	g, downloading := errgroup.WithContext(ctx)
	g.SetLimit(transfers)
	for _, b := range from {
		g.Go(func() error { return d.download(downloading, log, b, opts.FS) })
	}
	if err := g.Wait(); err != nil {
		return err
	}
	opts.ErrorIfNotExists = len(from) > 0
	db, err := pebble.Open(d.liveDir(), opts)
	if err != nil {
		return d.health.check(err)
	}
	d.db, d.batch, d.chain.blobs = db, db.NewBatch(), slices.Clone(from)
	return d.health.err()
}

func (d *database) download(ctx context.Context, log *checkpoint.Log, b checkpoint.Blob, fs vfs.FS) error {
	if !filepath.IsLocal(b.File) {
		return fmt.Errorf("%w: blob %s has the file name %q", checkpoint.ErrDamaged, b.Name, b.File)
	}
	path := fs.PathJoin(d.liveDir(), b.File)
	if d.lsm.fs == vfs.Default && isTable(b.File) {
		if linked, err := log.LinkBlob(ctx, b, path); linked || err != nil {
			return err
		}
	}
	f, err := fs.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	return errors.Join(log.CopyBlob(ctx, f, b), f.Close(), d.health.err())
}

func isTable(file string) bool { return strings.HasSuffix(file, ".sst") }
