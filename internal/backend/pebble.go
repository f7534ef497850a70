package backend

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2"

	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/state"
)

// copyPebble reads a checkpoint of version 1, where the lsm backend was a Pebble database.
func (l *LSM) copyPebble(ctx context.Context, log *checkpoint.Log, from []checkpoint.Blob, to state.Backend) (err error) {
	dir, err := l.newPebbleDir()
	if err != nil {
		return l.explain(err)
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	for _, b := range from {
		if !filepath.IsLocal(b.File) {
			return fmt.Errorf("%w: blob %s has the file name %q", checkpoint.ErrDamaged, b.Name, b.File)
		}
		f, err := os.Create(filepath.Join(dir, b.File))
		if err != nil {
			return l.explain(err)
		}
		if err := errors.Join(log.CopyBlob(ctx, f, b), l.explain(f.Close())); err != nil {
			return err
		}
	}
	var logger pebbleLogger
	db, err := pebble.Open(dir, &pebble.Options{ReadOnly: true, ErrorIfNotExists: true, DisableWAL: true, Logger: &logger})
	if err != nil {
		return l.explain(err)
	}
	defer func() { err = errors.Join(err, l.explain(errors.Join(db.Close(), logger.fatal))) }()
	it, err := db.NewIter(nil)
	if err != nil {
		return l.explain(err)
	}
	for ok := it.First(); ok && err == nil; ok = it.Next() {
		var value []byte
		if value, err = it.ValueAndErr(); err == nil {
			err = errors.Join(to.Set(it.Key()[1:], value), ctx.Err()) // Every key has a byte before it.
		}
	}
	return errors.Join(err, l.explain(it.Close()))
}

func (l *LSM) newPebbleDir() (string, error) {
	if l.cfg.Dir == "" {
		return os.MkdirTemp("", "millrace-")
	}
	dir, err := l.newPath("db")
	if err != nil {
		return "", err
	}
	return dir, os.Mkdir(dir, 0o777)
}

// pebbleLogger keeps Pebble from printing, and from ending the process.
type pebbleLogger struct{ fatal error }

func (*pebbleLogger) Infof(string, ...any)  {}
func (*pebbleLogger) Errorf(string, ...any) {}

func (l *pebbleLogger) Fatalf(format string, args ...any) { l.fatal = fmt.Errorf(format, args...) }
