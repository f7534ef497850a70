package checkpoint

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// A Bucket is an object store. millrace.Bucket documents it.
type Bucket interface {
	Put(ctx context.Context, name string, r io.Reader) error
	PutIfAbsent(ctx context.Context, name string, data []byte) error
	Get(ctx context.Context, name string) (io.ReadCloser, error)
	List(ctx context.Context) ([]string, error)
	Delete(ctx context.Context, name string) error
	Close() error
}

const (
	// stallTimeout is how long a call may go without progress. A limit on the whole
	// call would be too short for a large blob or too long for a small one.
	stallTimeout = time.Minute

	tries      = 6
	firstPause = 200 * time.Millisecond // it doubles with each try
	deleters   = 8
)

var errStalled = fmt.Errorf("the server made no progress for %v", stallTimeout)

// remote makes a Storage of a Bucket, with deadlines, retries and errors that
// hold no secrets.
type remote struct {
	bucket  Bucket
	url     string // redacted
	secrets secrets
}

func (r *remote) Locate(name string) string { return strings.TrimSuffix(r.url, "/") + "/" + name }

// A watch is the context of one try, which ends when its alarm goes off.
type watch struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	alarm  *time.Timer
}

func newWatch(ctx context.Context) *watch {
	ctx, cancel := context.WithCancelCause(ctx)
	return &watch{ctx, cancel, time.AfterFunc(stallTimeout, func() { cancel(errStalled) })}
}

// end finishes the try, and returns the best explanation of its error.
func (w *watch) end(err error) error {
	if err != nil && w.ctx.Err() != nil {
		err = context.Cause(w.ctx)
	}
	w.alarm.Stop()
	w.cancel(nil)
	return err
}

// retry calls try until it succeeds, fails for good, or has had its tries.
func (r *remote) retry(ctx context.Context, try func() error) error {
	for n := 1; ; n++ {
		err := try()
		switch {
		case err == nil, ctx.Err() != nil, errors.Is(err, fs.ErrExist), errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrPermission):
			return r.secrets.scrub(err)
		case n == tries:
			return fmt.Errorf("%w (tried %d times)", r.secrets.scrub(err), n)
		}
		pause := firstPause << (n - 1)
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(pause + rand.N(pause/2)):
		}
	}
}

func (r *remote) call(ctx context.Context, try func(*watch) error) error {
	return r.retry(ctx, func() error {
		w := newWatch(ctx)
		return w.end(try(w))
	})
}

func (r *remote) Put(ctx context.Context, name string, content io.ReadSeeker) error {
	return r.call(ctx, func(w *watch) error {
		if _, err := content.Seek(0, io.SeekStart); err != nil {
			return err
		}
		return r.bucket.Put(w.ctx, name, progress{content, w})
	})
}

// progress puts off an alarm for as long as it is being read.
type progress struct {
	r io.Reader
	w *watch
}

func (p progress) Read(b []byte) (int, error) {
	p.w.alarm.Reset(stallTimeout)
	return p.r.Read(b)
}

func (r *remote) PutIfAbsent(ctx context.Context, name string, data []byte) error {
	err := r.call(ctx, func(w *watch) error { return r.bucket.PutIfAbsent(w.ctx, name, data) })
	if !errors.Is(err, fs.ErrExist) {
		return err
	}
	// A try whose reply was lost may have put it there, ours or the client's own.
	found, readErr := readAll(ctx, r, name)
	switch {
	case readErr != nil && !errors.Is(readErr, fs.ErrNotExist):
		return readErr
	case readErr == nil && bytes.Equal(found, data):
		return nil
	}
	return err
}

func (r *remote) List(ctx context.Context) (names []string, err error) {
	err = r.call(ctx, func(w *watch) (err error) {
		names, err = r.bucket.List(w.ctx)
		return err
	})
	return names, err
}

func (r *remote) Delete(ctx context.Context, names ...string) error {
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(deleters)
	for _, name := range names {
		g.Go(func() error { return r.call(ctx, func(w *watch) error { return r.bucket.Delete(w.ctx, name) }) })
	}
	return g.Wait()
}

func (r *remote) Get(ctx context.Context, name string) (io.ReadCloser, error) {
	d := &download{ctx: ctx, remote: r, name: name}
	if err := r.retry(ctx, d.open); err != nil {
		return nil, err
	}
	return d, nil
}

// A download reads an object, and takes up a broken transfer where it left off.
type download struct {
	ctx    context.Context
	remote *remote
	name   string
	offset int64

	body  io.ReadCloser // nil after a failure
	watch *watch
}

func (d *download) open() error {
	d.watch = newWatch(d.ctx)
	body, err := d.remote.bucket.Get(d.watch.ctx, d.name)
	if err != nil {
		return d.watch.end(err)
	}
	d.body = body
	if _, err := io.CopyN(io.Discard, progress{body, d.watch}, d.offset); errors.Is(err, io.EOF) {
		return d.drop(io.ErrUnexpectedEOF)
	} else if err != nil {
		return d.drop(err)
	}
	d.watch.alarm.Stop()
	return nil
}

func (d *download) drop(err error) error {
	if d.body != nil {
		_ = d.body.Close() // Nothing was written.
	}
	d.body = nil
	return d.watch.end(err)
}

func (d *download) Read(p []byte) (n int, err error) {
	var end error
	err = d.remote.retry(d.ctx, func() (err error) {
		if d.body == nil {
			if err := d.open(); err != nil {
				return err
			}
		}
		// Only the server's time counts, not the caller's between reads.
		n, err = progress{d.body, d.watch}.Read(p)
		d.watch.alarm.Stop()
		if err != nil && err != io.EOF { //nolint:errorlint // A wrapped EOF is a broken connection.
			n = 0
			return d.drop(err)
		}
		end = err
		return nil
	})
	d.offset += int64(n)
	if err != nil {
		return 0, err
	}
	return n, end
}

func (d *download) Close() error { return d.drop(nil) }

func readAll(ctx context.Context, s Storage, name string) ([]byte, error) {
	r, err := s.Get(ctx, name)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(r)
	return data, errors.Join(err, r.Close())
}
