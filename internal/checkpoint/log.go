// Package checkpoint stores checkpoints. A checkpoint is a manifest of
// immutable, checksummed blobs, made visible by one atomic step.
// docs/formats.md describes the files.
package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
)

// A Log is the sequence of one job's checkpoints. It is safe for concurrent
// use, except as Prune says.
type Log struct {
	storage Storage
}

// Open returns the Log kept in s.
func Open(s Storage) *Log { return &Log{storage: s} }

// Latest returns the newest manifest, or nil if none was ever published. If
// that one is damaged or lost it fails: going on from an older one would
// repeat output that is already committed.
func (l *Log) Latest(ctx context.Context) (*Manifest, error) {
	found, err := l.list(ctx)
	if err != nil {
		return nil, err
	}
	ids := found.published()
	if len(ids) == 0 {
		return nil, nil
	}
	return l.load(ctx, ids[len(ids)-1])
}

// Publish makes m the newest checkpoint. It fails with [ErrConflict] unless
// m.ID is above all others. After any other error m may be visible or not, so
// output prepared for it must be left for recovery to decide.
func (l *Log) Publish(ctx context.Context, m *Manifest) error {
	if m.ID < 0 {
		return fmt.Errorf("checkpoint id %d is negative", m.ID)
	}
	name := manifestName(m.ID)
	data, err := encodeManifest(m)
	if err != nil {
		return fmt.Errorf("encode checkpoint %d: %w", m.ID, err)
	}
	found, err := l.list(ctx)
	if err != nil {
		return err
	}
	// The name alone would not tell: a job that is far ahead has pruned it.
	if ids := found.published(); len(ids) > 0 && ids[len(ids)-1] >= m.ID {
		return l.conflict(ids[len(ids)-1])
	}
	// Publishing leads to pruning, so a checkpoint that cannot be restored
	// would soon replace one that can.
	for b := range m.Blobs() {
		if _, ok := slices.BinarySearch(found.random, b.Name); !ok && !b.empty() {
			return l.readError(b.Name, fs.ErrNotExist)
		}
	}
	if err := l.storage.PutIfAbsent(ctx, name, data); errors.Is(err, fs.ErrExist) {
		return l.conflict(m.ID)
	} else if err != nil {
		return l.writeError(name, err)
	}
	if err := l.storage.Put(ctx, witnessName(m.ID), strings.NewReader("")); err != nil {
		return l.writeError(witnessName(m.ID), err)
	}
	return nil
}

func (l *Log) conflict(id int64) error {
	return fmt.Errorf("%w: found %s; stop one of the jobs, or give each its own state directory",
		ErrConflict, l.storage.Locate(manifestName(id)))
}

// Prune deletes all but the newest keep checkpoints (at least one stays), and
// then every blob and temporary file that those do not refer to. It must not
// run between the writing of a blob and the publishing of its manifest.
func (l *Log) Prune(ctx context.Context, keep int) error {
	found, err := l.list(ctx)
	if err != nil {
		return err
	}
	ids := found.published()
	cut := max(len(ids)-max(keep, 1), 0)

	needed := map[string]bool{}
	for _, id := range ids[cut:] {
		m, err := l.load(ctx, id)
		if err != nil {
			return err
		}
		for b := range m.Blobs() {
			needed[b.Name] = true
		}
	}
	var old []string
	for _, id := range ids[:cut] {
		old = append(old, manifestName(id))
	}
	for _, id := range found.witnesses {
		if id < ids[cut] {
			old = append(old, witnessName(id))
		}
	}
	unused := slices.DeleteFunc(found.random, func(name string) bool { return needed[name] })

	// Manifests go first, so that none ever refers to a deleted blob.
	for _, names := range [][]string{old, unused} {
		if err := l.storage.Delete(ctx, names...); err != nil {
			return fmt.Errorf("delete old checkpoints in %s: %w", l.storage.Locate(""), err)
		}
	}
	return nil
}

func (l *Log) list(ctx context.Context) (listing, error) {
	names, err := l.storage.List(ctx)
	if err != nil {
		return listing{}, fmt.Errorf("list checkpoints in %s: %w", l.storage.Locate(""), err)
	}
	return classify(names), nil
}

func (l *Log) load(ctx context.Context, id int64) (*Manifest, error) {
	name := manifestName(id)
	data, err := readAll(ctx, l.storage, name)
	if err != nil {
		return nil, l.readError(name, err)
	}
	m, err := decodeManifest(data)
	if _, newer := errors.AsType[*VersionError](err); newer {
		return nil, l.readError(name, err)
	} else if err != nil {
		return nil, l.damaged(name, err)
	}
	if m.ID != id {
		return nil, l.damaged(name, fmt.Errorf("it holds checkpoint %d", m.ID))
	}
	return m, nil
}
