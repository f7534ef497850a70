package commit

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"unsafe"

	"github.com/millrace-streams/millrace/connector"
	"github.com/millrace-streams/millrace/file/internal/fsutil"
	"github.com/millrace-streams/millrace/file/internal/scan"
	"github.com/millrace-streams/millrace/internal/types"
)

// Open returns the writer of one task of a job.
func (s *Sink) Open(job string, task int) (*Writer, error) {
	if err := s.check(job); err != nil {
		return nil, s.wrap(err)
	}
	if err := s.create(s.dir); err != nil {
		return nil, s.wrap(err)
	}
	w := &Writer{sink: s, job: job, task: task, claim: fmt.Sprintf(".%s.%d%s%s", job, task, s.Ext, claimSuffix)}
	if err := s.touch(w.claim); errors.Is(err, fs.ErrExist) {
		return nil, s.wrap(fmt.Errorf("another sink of this job writes %s files there; give each sink its own directory", s.Ext))
	} else if err != nil {
		return nil, s.wrap(err)
	}
	return w, nil
}

// A Writer stages the rows of one task.
type Writer struct {
	sink  *Sink
	job   string
	task  int
	claim string

	buf  []byte
	file diskFile // nil until the first flush after a Prepare
	stem string
	size int64
	err  error // after a failed write or sync, the file's content is unknown
}

// WriteAll stages n rows, and returns how many came before any that failed.
func (w *Writer) WriteAll(rows types.Column, n int) (int, error) {
	for i := range n {
		if err := w.Write(rows.At(int32(i))); err != nil {
			return i, err
		}
	}
	return n, nil
}

// Write stages one row. An error that concerns it alone wraps [connector.ErrBadRow].
func (w *Writer) Write(row unsafe.Pointer) error {
	if w.err != nil {
		return w.err
	}
	buf, err := w.sink.Encode(w.buf, row)
	if err == nil && len(buf)-len(w.buf) > scan.MaxRecordBytes+len("\n") {
		err = scan.ErrTooLong
	}
	if err != nil {
		return w.sink.wrap(fmt.Errorf("%w: %w", connector.ErrBadRow, err))
	}
	if w.buf = buf; len(buf) >= scan.BufferBytes {
		w.err = w.sink.wrap(w.flush())
	}
	return w.err
}

func (w *Writer) flush() error {
	if w.file == nil {
		w.stem = fmt.Sprintf(".%s.%d.%s%s", w.job, w.task, rand.Text(), w.sink.Ext)
		file, err := w.sink.disk.Create(w.sink.path(w.stem + stagedSuffix))
		if err != nil {
			return err
		}
		w.file, w.size = file, int64(len(w.sink.Header))
		if _, err := file.Write(w.sink.Header); err != nil {
			return err
		}
	}
	_, err := w.file.Write(w.buf)
	w.size += int64(len(w.buf))
	w.buf = w.buf[:0]
	return err
}

// Prepare makes the staged rows durable, and returns their receipt.
func (w *Writer) Prepare(_ context.Context, checkpoint int64) (string, error) {
	if w.err != nil || w.file == nil && len(w.buf) == 0 {
		return "", w.err
	}
	if w.err = w.sink.wrap(w.sync()); w.err != nil {
		return "", w.err
	}
	w.sink.uncommitted.Store(w.stem, struct{}{})
	name := fmt.Sprintf("%s-%010d-%04d%s", w.job, checkpoint, w.task, w.sink.Ext)
	dir, _ := filepath.Abs(w.sink.dir) // a receipt can do without
	text, err := json.Marshal(receipt{Version: receiptVersion, Stem: w.stem, Name: name, Size: w.size, Dir: dir})
	return string(text), err
}

// sync makes the staged file and its pending marker durable.
func (w *Writer) sync() error {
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
	if err := w.sink.touch(w.stem + pendingSuffix); err != nil {
		return err
	}
	return w.sink.disk.SyncDir(w.sink.dir)
}

// Close removes the staged rows that have not been prepared.
func (w *Writer) Close() error {
	var errs []error
	remove := func(name string) { errs = append(errs, fsutil.IgnoreMissing(w.sink.disk.Remove(w.sink.path(name)))) }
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
