package file

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/millrace-streams/millrace/connector"
)

// sink is the part of a file sink that every format shares.
type sink[T any] struct {
	*directory
	err    error  // why the type or the options are unusable
	header []byte // starts each file

	// encode appends a row and its line break. Writers call it concurrently.
	encode func(dst []byte, row *T) ([]byte, error)
}

func (s *sink[T]) check(job string) error {
	if !isFileName(job) {
		return fmt.Errorf("the job id %q is not fit for a file name", job)
	}
	return s.err
}

func (s *sink[T]) Discard(_ context.Context, job string) error {
	if err := s.check(job); err != nil {
		return s.wrap(err)
	}
	return s.wrap(s.discard(job))
}

func (s *sink[T]) Open(_ context.Context, job string, task int) (connector.Writer[T], error) {
	if err := s.check(job); err != nil {
		return nil, s.wrap(err)
	}
	if err := s.create(s.dir); err != nil {
		return nil, s.wrap(err)
	}
	w := &writer[T]{sink: s, job: job, task: task, claim: fmt.Sprintf(".%s.%d%s%s", job, task, s.ext, claimSuffix)}
	if err := s.touch(w.claim); errors.Is(err, fs.ErrExist) {
		return nil, s.wrap(fmt.Errorf("another sink of this job writes %s files there; give each sink its own directory", s.ext))
	} else if err != nil {
		return nil, s.wrap(err)
	}
	return w, nil
}

type writer[T any] struct {
	sink  *sink[T]
	job   string
	task  int
	claim string

	buf  []byte
	file diskFile // nil until the first flush after a Prepare
	stem string
	size int64
	err  error // after a failed write or sync, the file's content is unknown
}

func (w *writer[T]) Write(_ context.Context, rows []T) (int, error) {
	if w.err != nil {
		return 0, w.err
	}
	for n := range rows {
		buf, err := w.sink.encode(w.buf, &rows[n])
		if err == nil && len(buf)-len(w.buf) > maxRecordBytes+len("\n") {
			err = errTooLong
		}
		if err != nil {
			return n, w.sink.wrap(fmt.Errorf("%w: %w", connector.ErrBadRow, err))
		}
		if w.buf = buf; len(buf) >= bufferBytes {
			if w.err = w.sink.wrap(w.flush()); w.err != nil {
				return n, w.err
			}
		}
	}
	return len(rows), nil
}

func (w *writer[T]) flush() error {
	if w.file == nil {
		w.stem = fmt.Sprintf(".%s.%d.%s%s", w.job, w.task, rand.Text(), w.sink.ext)
		file, err := w.sink.disk.Create(w.sink.path(w.stem + stagedSuffix))
		if err != nil {
			return err
		}
		w.file, w.size = file, int64(len(w.sink.header))
		if _, err := file.Write(w.sink.header); err != nil {
			return err
		}
	}
	_, err := w.file.Write(w.buf)
	w.size += int64(len(w.buf))
	w.buf = w.buf[:0]
	return err
}

func (w *writer[T]) Prepare(_ context.Context, checkpoint int64) (string, error) {
	if w.err != nil || w.file == nil && len(w.buf) == 0 {
		return "", w.err
	}
	if w.err = w.sink.wrap(w.seal()); w.err != nil {
		return "", w.err
	}
	w.sink.uncommitted.Store(w.stem, struct{}{})
	name := fmt.Sprintf("%s-%010d-%04d%s", w.job, checkpoint, w.task, w.sink.ext)
	dir, _ := filepath.Abs(w.sink.dir) // a receipt can do without
	text, err := json.Marshal(receipt{Version: receiptVersion, Stem: w.stem, Name: name, Size: w.size, Dir: dir})
	return string(text), err
}

// seal makes the staged file and its witness durable.
func (w *writer[T]) seal() error {
	if err := w.flush(); err != nil {
		return err
	}
	if err := w.file.Sync(); err != nil {
		return err
	}
	file := w.file
	w.file = nil
	if err := file.Close(); err != nil {
		return err
	}
	if err := w.sink.touch(w.stem + witnessSuffix); err != nil {
		return err
	}
	return w.sink.disk.SyncDir(w.sink.dir)
}

func (w *writer[T]) Close() error {
	var errs []error
	remove := func(name string) { errs = append(errs, ignoreMissing(w.sink.disk.Remove(w.sink.path(name)))) }
	if w.file != nil {
		errs = append(errs, w.file.Close())
		remove(w.stem + stagedSuffix)
	}
	if w.claim != "" {
		remove(w.claim)
	}
	w.file, w.claim, w.err = nil, "", w.sink.wrap(fs.ErrClosed)
	return w.sink.wrap(errors.Join(errs...))
}
