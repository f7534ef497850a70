package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
)

// FallBack answers damage to the newest checkpoint: it publishes the one that
// [Log.Older] finds again, and returns it. It needs the claim.
func (l *Log) FallBack(ctx context.Context, damage error, replayable bool) (*Manifest, error) {
	m, found, err := l.older(ctx, damage, replayable, l.run > 0)
	if err != nil {
		return nil, err
	}
	return l.repeat(ctx, found, *m)
}

// Older returns a checkpoint to go on from in place of the damaged newest, if one
// is whole and no output has been committed since. Otherwise it returns damage,
// with what else the operator can do. Unless all input is replayable, going back
// is never safe.
func (l *Log) Older(ctx context.Context, damage error, replayable bool) (*Manifest, error) {
	m, _, err := l.older(ctx, damage, replayable, true)
	return m, err
}

func (l *Log) older(ctx context.Context, damage error, replayable, allowed bool) (*Manifest, listing, error) {
	found, err := l.list(ctx)
	if err != nil {
		return nil, found, errors.Join(damage, err)
	}
	var later *Manifest
	harm := "repeat output that may have been committed since"
	if !replayable {
		harm += ", and lose the records sent to an Inbox since"
	}
	safe, checked := allowed && replayable, map[string]error{}
	for _, id := range slices.Backward(found.published()) {
		m, err := l.load(ctx, id)
		if errors.Is(err, ErrDamaged) {
			safe = false // There is no telling what it committed.
			continue
		} else if err != nil {
			return nil, found, errors.Join(damage, err)
		}
		if m.Backend == "" {
			break // The job had no state yet.
		}
		// A fenced run may have filled the gap left by a pruned checkpoint, with
		// one whose output was never committed.
		if later != nil && (id != later.ID-1 || m.Run != later.Run && later.Repeats == 0) {
			break
		}
		if id != found.newest() {
			switch err := l.verify(ctx, m, checked); {
			case err == nil && safe:
				m.Outputs = nil
				return m, found, nil
			case err == nil:
				return nil, found, fmt.Errorf("%w. Checkpoint %d is whole, but going on from it would %s; to accept that, delete the files checkpoint-* with higher numbers in %s and run again",
					damage, id, harm, l.storage.Locate(""))
			case !errors.Is(err, ErrDamaged):
				return nil, found, errors.Join(damage, err)
			}
		}
		later, safe = m, safe && (len(m.Outputs) == 0 || m.Repeats != 0)
	}
	return nil, found, damage
}

// verify reads the blobs of m, unless their result is among those checked.
func (l *Log) verify(ctx context.Context, m *Manifest, checked map[string]error) error {
	for b := range m.Blobs() {
		if _, known := checked[b.Name]; !known {
			checked[b.Name] = l.stream(ctx, l.storage, b, copyTo(io.Discard))
		}
		if err := checked[b.Name]; err != nil {
			return err
		}
	}
	return nil
}
