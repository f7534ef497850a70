package backend

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/lsm"
)

const runFile = "run"

// AreRuns reports whether a [Database] has saved the blobs.
func AreRuns(blobs []checkpoint.Blob) bool { return len(blobs) > 0 && blobs[0].File == runFile }

// transfers bounds the files that one database uploads or downloads at once.
const transfers = 3

// A run is a file of a Database.
type run struct {
	lsm.File
	path string
	blob checkpoint.Blob // zero until it is uploaded
}

// Snapshot implements [Instance]. It has no use for renewal: compactions drop what is obsolete.
func (d *Database) Snapshot(bool) (Upload, error) {
	if d.chain.pending.Load() {
		return nil, errUnfinished
	}
	snapshot, err := d.db.Snapshot()
	if err != nil {
		return nil, d.check(err)
	}
	return d.chain.extend(func(ctx context.Context, log *checkpoint.Log) ([]checkpoint.Blob, error) {
		files, err := snapshot.Files(ctx)
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		defer snapshot.Release()
		if err != nil {
			return nil, d.check(err)
		}
		return d.upload(ctx, log, files)
	}), nil
}

// upload stores the files that no earlier snapshot had.
func (d *Database) upload(ctx context.Context, log *checkpoint.Log, files []lsm.SizedFile) ([]checkpoint.Blob, error) {
	blobs := make([]checkpoint.Blob, len(files))
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(transfers)
	for i, f := range files {
		r := f.File.(*run)
		g.Go(func() (err error) {
			if r.blob.File == "" {
				r.blob, err = d.uploadRun(ctx, log, r, f.Size)
			}
			blobs[i] = r.blob
			return err
		})
	}
	return blobs, g.Wait()
}

func (d *Database) uploadRun(ctx context.Context, log *checkpoint.Log, r *run, size int64) (checkpoint.Blob, error) {
	if d.lsm.cfg.Dir == "" {
		return log.WriteBlob(ctx, runFile, io.NewSectionReader(r, 0, size))
	}
	// The run's own handle does not read ahead.
	f, err := os.Open(r.path)
	if err != nil {
		return checkpoint.Blob{}, d.check(err)
	}
	defer func() { _ = f.Close() }()
	b, err := log.WriteFile(ctx, runFile, r.path, f)
	if err == nil && b.Size != size {
		return checkpoint.Blob{}, d.check(fmt.Errorf("%w: %s has %d bytes instead of %d", lsm.ErrDamaged, r.path, b.Size, size))
	}
	return b, err
}

// restore gives a new Database the runs of a snapshot.
func (d *Database) restore(ctx context.Context, log *checkpoint.Log, from []checkpoint.Blob) error {
	files := make([]lsm.SizedFile, len(from))
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(transfers)
	for i, b := range from {
		g.Go(func() (err error) {
			files[i], err = d.lsm.download(ctx, log, b)
			return err
		})
	}
	if err := g.Wait(); err != nil {
		for _, f := range files {
			if f.File != nil {
				_ = f.Close()
			}
		}
		return err
	}
	err := d.db.Restore(files)
	if version, ok := errors.AsType[lsm.FormatError](err); ok {
		return &checkpoint.VersionError{Format: "lsm run", Found: int(version), Known: lsm.Format}
	}
	return d.check(err)
}

func (l *LSM) download(ctx context.Context, log *checkpoint.Log, b checkpoint.Blob) (_ lsm.SizedFile, err error) {
	r := &run{blob: b}
	if r.path, err = l.newPath(runFile); err != nil {
		return lsm.SizedFile{}, l.explain(err)
	}
	linked := false
	if l.cfg.Dir != "" {
		if linked, err = log.LinkBlob(ctx, b, r.path); err != nil {
			_ = os.Remove(r.path)
			return lsm.SizedFile{}, err
		}
	}
	if linked {
		r.File, err = openFile(r.path, os.O_RDONLY)
	} else {
		r.File, err = l.create(r.path)
	}
	if err != nil {
		return lsm.SizedFile{}, l.explain(err)
	}
	if !linked {
		err = log.CopyBlob(ctx, r, b)
	}
	return lsm.SizedFile{File: r, Size: b.Size}, err
}
