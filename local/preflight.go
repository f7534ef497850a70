package local

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/task"
)

// preflightAttempts bounds the attempts to load a checkpoint before the run that is
// still going has deleted it. Each downloads only what the one before did not.
const preflightAttempts = 10

// preflight makes sure that this run can go on from the last checkpoint, before it
// fences a run that may be healthy. It leaves the job loaded, and returns the
// checkpoint that it is loaded from, or nil.
func (r *run) preflight(ctx context.Context) (loaded *checkpoint.Manifest, err error) {
	// The lock on the state directory already keeps other runs from the checkpoints in it.
	if r.cfg.Checkpoints == "" || r.last == nil {
		return nil, nil
	}
	for range preflightAttempts {
		tried := r.last
		damage := r.try(ctx)
		if !errors.Is(damage, ErrDamaged) || tried.Backend == "" {
			return tried, damage
		}
		if r.last, err = r.log.Latest(ctx); err != nil || r.last == nil {
			return nil, errors.Join(damage, err)
		}
		if r.last.ID != tried.ID {
			continue
		}
		if r.last, err = r.log.Older(ctx, damage, r.replayable()); err != nil {
			return nil, err
		}
		return nil, r.try(ctx)
	}
	return nil, fmt.Errorf("another run replaced its checkpoint %d times before this one could load it, and goes on; stop that run first, or give it a higher KeepCheckpoints", preflightAttempts)
}

// try does all that a start does, except what would disturb the run that still has the job.
func (r *run) try(ctx context.Context) (err error) {
	if err := r.unload(); err != nil {
		return err
	}
	release, err := r.origin(ctx)
	defer func() { err = errors.Join(err, release()) }()
	if err != nil {
		return err
	}
	inputs, err := r.listInputs(ctx)
	if err != nil || r.finished() {
		return err
	}
	if err := r.open(ctx, inputs, r.partitions()); err != nil {
		return err
	}
	if err = r.trySources(ctx, inputs); err == nil {
		err = r.trySinks(ctx)
	}
	return err
}

func (r *run) trySources(ctx context.Context, inputs map[string][]task.Origin) error {
	saved := map[[2]string]checkpoint.Input{}
	for _, in := range r.last.Inputs {
		saved[[2]string{in.Topic, in.Partition}] = in
	}
	for _, topic := range slices.Sorted(maps.Keys(inputs)) {
		for _, origin := range inputs[topic] {
			in := saved[[2]string{topic, origin.Partition}]
			if in.Done {
				continue
			}
			if err := r.sources[topic].try(ctx, origin.Partition, in.Position); err != nil {
				return fmt.Errorf("input %q: %w", topic, err)
			}
		}
	}
	return nil
}

// trySinks has a writer of each sink open at once, under an id that no run has.
func (r *run) trySinks(ctx context.Context) (err error) {
	if err := r.commit(ctx); err != nil {
		return err
	}
	id := runID(r.last.Job, r.last.Run) + "-check" + strings.ToLower(rand.Text()[:6])
	for _, out := range r.plan.Outputs {
		w, openErr := r.sinks[out.Topic].try(ctx, id)
		if openErr != nil {
			return fmt.Errorf("output %q: %w", out.Topic, openErr)
		}
		defer func() { err = errors.Join(err, w.Close()) }()
	}
	return nil
}

// unload drops the job that the preflight has loaded, if any.
func (r *run) unload() (err error) {
	if r.job != nil {
		err = r.job.Close()
	}
	r.job, r.runners, r.progress = nil, nil, progress{}
	return err
}

func (s boundSource[K, V, T]) try(ctx context.Context, partition, position string) error {
	if s.inbox() != nil {
		return nil // It is this process's own, and opening it lets senders in.
	}
	reader, err := s.Open(ctx, partition, position)
	if err != nil {
		return err
	}
	// Followed files are opened only by a Read, which moves no saved position.
	if _, exact := reader.(Bookmarker); exact {
		if _, err = reader.Read(ctx, make([]Row[T], 1)); errors.Is(err, io.EOF) {
			err = nil
		}
	}
	return errors.Join(err, reader.Close())
}

func (s boundSink[K, V, T]) try(ctx context.Context, job string) (io.Closer, error) {
	return s.Open(ctx, job, 0)
}
