package checkpoint

import (
	"context"
	"slices"
)

// An Entry is a published checkpoint: its manifest, or why it cannot be restored.
type Entry struct {
	ID       int64
	Manifest *Manifest // nil if it cannot be read
	Err      error
}

// Entries returns the checkpoints that are kept, oldest first. With verify it
// also reads their blobs, and checks them against their checksums.
func (l *Log) Entries(ctx context.Context, verify bool) (entries []Entry, _ error) {
	found, err := l.list(ctx)
	if err != nil {
		return nil, err
	}
	checked := map[string]error{}
	for _, id := range found.published() {
		e := Entry{ID: id}
		if e.Manifest, e.Err = l.load(ctx, id); e.Err == nil && verify {
			e.Err = l.verify(ctx, e.Manifest, checked)
		}
		if e.Err != nil {
			// A job that is running may have pruned it meanwhile.
			if now, err := l.list(ctx); err == nil && !slices.Contains(now.published(), id) {
				return l.Entries(ctx, verify)
			}
		}
		entries = append(entries, e)
	}
	return entries, nil
}

// Owns reports whether a Log may have written an object of that name.
func Owns(name string) bool {
	l := classify([]string{name})
	return len(l.manifests)+len(l.markers)+len(l.runs)+len(l.random) > 0
}
