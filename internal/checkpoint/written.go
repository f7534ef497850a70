package checkpoint

import (
	"context"
	"errors"
	"io"

	"github.com/cespare/xxhash/v2"
)

// written is what a Log remembers of a manifest that it has written.
type written struct {
	sum   uint64 // of the file
	blobs map[string]bool
}

// blobsOf returns the names of a checkpoint's blobs, having made sure that its
// manifest is sound. One that the Log wrote is only compared, since decoding the
// positions of 100,000 files takes half a second.
func (l *Log) blobsOf(ctx context.Context, id int64) (map[string]bool, error) {
	if w, ok := l.written.Load(id); ok {
		if sum, err := l.sumOf(ctx, manifestName(id)); err == nil && sum == w.(written).sum {
			return w.(written).blobs, nil
		}
	}
	m, err := l.load(ctx, id)
	if err != nil {
		return nil, err
	}
	return m.blobNames(), nil
}

func (l *Log) sumOf(ctx context.Context, name string) (uint64, error) {
	r, err := l.storage.Get(ctx, name)
	if err != nil {
		return 0, err
	}
	digest := xxhash.New()
	_, err = io.Copy(digest, r)
	return digest.Sum64(), errors.Join(err, r.Close())
}
