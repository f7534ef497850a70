// Package backend keeps the encoded rows of a task's stores and turns them
// into checkpoint blobs. The memory backend is a log of writes, and the lsm
// backend is a database of package lsm. docs/formats.md describes their blobs.
package backend

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/state"
)

// An Instance serves all stores of one task, on that task's goroutine.
type Instance interface {
	state.Backend

	// Snapshot fixes the present content and returns quickly. The Upload must
	// succeed before the next Snapshot, and must not be running at Close.
	//
	// renewed says that every live row has been written again since the
	// previous renewed snapshot, or since opening, so that older writes can
	// be forgotten.
	Snapshot(renewed bool) (Upload, error)

	// Close discards whatever has not been uploaded.
	Close() error
}

// An Upload stores a snapshot and returns every blob that a restore needs. It
// is called at most once, on any goroutine, while the Instance stays in use.
// Snapshots share blobs, so log must be the one the Instance was opened with.
type Upload func(ctx context.Context, log *checkpoint.Log) ([]checkpoint.Blob, error)

var (
	errClosed     = errors.New("state backend is closed")
	errUnfinished = errors.New("state backend cannot take a snapshot: the last one was not uploaded")
)

// A chain passes the blobs of each snapshot on to the next, which builds on
// them and would be incomplete if an upload were skipped.
type chain struct {
	blobs   []checkpoint.Blob // owned by the Upload while pending
	pending atomic.Bool
}

// extend returns an Upload that runs store and remembers its blobs.
func (c *chain) extend(store Upload) Upload {
	c.pending.Store(true)
	return func(ctx context.Context, log *checkpoint.Log) ([]checkpoint.Blob, error) {
		blobs, err := store(ctx, log)
		if err != nil {
			return nil, err
		}
		c.blobs = slices.Clone(blobs)
		c.pending.Store(false)
		return blobs, nil
	}
}
