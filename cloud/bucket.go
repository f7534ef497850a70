package cloud

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strconv"

	"cloud.google.com/go/storage"
	azblob "github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"gocloud.dev/blob"

	"github.com/millrace-streams/millrace/file"
)

// partBytes bounds the memory of an upload, and the work between two signs of
// its progress. It is the least that S3 allows.
const partBytes = 5 << 20

type bucket struct{ *blob.Bucket }

var _ file.Bucket = bucket{}

func (b bucket) Put(ctx context.Context, name string, r io.Reader) error {
	return b.write(ctx, name, r, false)
}

func (b bucket) PutIfAbsent(ctx context.Context, name string, data []byte) error {
	return b.write(ctx, name, bytes.NewReader(data), true)
}

func (b bucket) Create(ctx context.Context, name string, r io.Reader) error {
	return b.write(ctx, name, r, true)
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
	if err := b.Walk(ctx, "", false, func(o file.Object) { names = append(names, o.Name) }); err != nil {
		return nil, err
	}
	return names, nil
}

func (b bucket) Walk(ctx context.Context, prefix string, deep bool, visit func(file.Object)) error {
	options := &blob.ListOptions{Prefix: prefix}
	if !deep {
		options.Delimiter = "/"
	}
	for objects := b.Bucket.List(options); ; {
		switch object, err := objects.Next(ctx); {
		case err == io.EOF: //nolint:errorlint // A wrapped EOF is a broken connection.
			return nil
		case errors.Is(translate(err), fs.ErrNotExist):
			return fmt.Errorf("%w; check the bucket's name, or create it", translate(err))
		case err != nil:
			return translate(err)
		case !object.IsDir:
			visit(file.Object{Name: object.Key, Size: object.Size, Modified: object.ModTime, Version: hex.EncodeToString(object.MD5)})
		}
	}
}

func (b bucket) GetRange(ctx context.Context, name string, offset, length int64) (io.ReadCloser, file.Object, error) {
	r, err := b.NewRangeReader(ctx, name, offset, length, nil)
	if statusOf(err) == http.StatusRequestedRangeNotSatisfiable { // as any range of an empty object is
		a, err := b.Attributes(ctx, name)
		switch {
		case err != nil:
			return nil, file.Object{}, translate(err)
		case a.Size > offset:
			return nil, file.Object{}, errors.New("the object was replaced between two requests")
		}
		return http.NoBody, file.Object{Name: name, Size: a.Size, Modified: a.ModTime}, nil
	}
	if err != nil {
		return nil, file.Object{}, translate(err)
	}
	return r, file.Object{Name: name, Size: r.Size(), Modified: r.ModTime(), Version: versionOf(r)}, nil
}

// versionOf asks each cloud's own reply. A time in seconds could miss a replacement.
func versionOf(r *blob.Reader) string {
	var amazon s3.GetObjectOutput
	var google *storage.Reader
	var azure azblob.DownloadStreamResponse
	switch {
	case r.As(&amazon) && amazon.ETag != nil:
		return *amazon.ETag
	case r.As(&google):
		return strconv.FormatInt(google.Attrs.Generation, 10)
	case r.As(&azure) && azure.ETag != nil:
		return string(*azure.ETag)
	}
	return ""
}

func (b bucket) Delete(ctx context.Context, name string) error {
	if err := translate(b.Bucket.Delete(ctx, name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
