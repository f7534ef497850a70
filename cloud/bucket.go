package cloud

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"gocloud.dev/blob"
)

// partBytes bounds the memory of an upload, and the work between two signs of
// its progress. It is the least that S3 allows.
const partBytes = 5 << 20

type bucket struct{ *blob.Bucket }

func (b bucket) Put(ctx context.Context, name string, r io.Reader) error {
	return b.write(ctx, name, r, false)
}

func (b bucket) PutIfAbsent(ctx context.Context, name string, data []byte) error {
	return b.write(ctx, name, bytes.NewReader(data), true)
}

func (b bucket) write(ctx context.Context, name string, r io.Reader, ifAbsent bool) error {
	ctx, abort := context.WithCancel(ctx)
	defer abort()
	w, err := b.NewWriter(ctx, name, &blob.WriterOptions{
		ContentType: "application/octet-stream", BufferSize: partBytes, MaxConcurrency: 2, IfNotExist: ifAbsent,
	})
	if err != nil {
		return translate(err)
	}
	if _, err := io.Copy(w, r); err != nil {
		abort() // Otherwise Close would store the part that was written.
		return translate(errors.Join(err, w.Close()))
	}
	return translate(w.Close())
}

func (b bucket) Get(ctx context.Context, name string) (io.ReadCloser, error) {
	r, err := b.NewReader(ctx, name, nil)
	if err != nil {
		return nil, translate(err)
	}
	return r, nil
}

// List leaves out folders, where other jobs and savepoints may be.
func (b bucket) List(ctx context.Context) (names []string, _ error) {
	for objects := b.Bucket.List(&blob.ListOptions{Delimiter: "/"}); ; {
		switch object, err := objects.Next(ctx); {
		case err == io.EOF: //nolint:errorlint // A wrapped EOF is a broken connection.
			return names, nil
		case errors.Is(translate(err), fs.ErrNotExist):
			return nil, fmt.Errorf("%w; check the bucket's name, or create it", translate(err))
		case err != nil:
			return nil, translate(err)
		case !object.IsDir:
			names = append(names, object.Key)
		}
	}
}

func (b bucket) Delete(ctx context.Context, name string) error {
	if err := translate(b.Bucket.Delete(ctx, name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
