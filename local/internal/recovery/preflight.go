package recovery

import (
	"context"
	"errors"
	"fmt"

	"github.com/millrace-streams/millrace/internal/checkpoint"
)

// preflightAttempts bounds the attempts to load a checkpoint before the run that is
// still going has deleted it. Each downloads only what the one before did not.
const preflightAttempts = 10

// preflight makes sure that this run can go on from the last checkpoint, before it
// fences a run that may be healthy. It leaves the job loaded, and returns the
// checkpoint that it is loaded from, or nil.
func (s *Session) preflight(ctx context.Context) (loaded *checkpoint.Manifest, err error) {
	// The lock on the state directory already keeps other runs from the checkpoints in it.
	if s.Checkpoints == "" || s.Last == nil {
		return nil, nil
	}
	for range preflightAttempts {
		tried := s.Last
		damage := s.try(ctx)
		if !errors.Is(damage, checkpoint.ErrDamaged) || tried.Backend == "" {
			return tried, damage
		}
		if s.Last, err = s.Log.Latest(ctx); err != nil || s.Last == nil {
			return nil, errors.Join(damage, err)
		}
		if s.Last.ID != tried.ID {
			continue
		}
		if s.Last, err = s.older(ctx, damage); err != nil {
			return nil, err
		}
		return nil, s.try(ctx)
	}
	return nil, fmt.Errorf("another run replaced its checkpoint %d times before this one could load it, and goes on; stop that run first, or give it a higher KeepCheckpoints", preflightAttempts)
}

// try does all that a start does, except what would disturb the run that still has the job.
func (s *Session) try(ctx context.Context) (err error) {
	if err := s.unload(); err != nil {
		return err
	}
	release, err := s.origin(ctx)
	defer func() { err = errors.Join(err, release()) }()
	if err != nil {
		return err
	}
	inputs, err := s.listInputs(ctx)
	if err != nil || s.finished() {
		return err
	}
	if err := s.load(ctx, inputs); err != nil {
		return err
	}
	if err = s.trySources(ctx, inputs); err == nil {
		err = s.trySinks(ctx)
	}
	return err
}

func (s *Session) trySources(ctx context.Context, inputs Listings) error {
	for _, topic := range s.topics() {
		if err := s.Sources[topic].TryAll(ctx, inputs[topic]); err != nil {
			return err
		}
	}
	return nil
}
