package local

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/job"
)

var (
	// ErrFenced marks a run that has stopped because a newer one uses its
	// checkpoint location. Running it again would stop the newer one in turn.
	ErrFenced = checkpoint.ErrFenced

	// ErrDamaged marks a file of a checkpoint or savepoint that is missing or
	// has changed. Running again does not help.
	ErrDamaged = checkpoint.ErrDamaged
)

// takeOver fences earlier runs and restores the job, once it knows that it can.
func (r *run) takeOver(ctx context.Context) (err error) {
	if kind := networkFileSystem(r.cfg.StateDir); kind != "" {
		r.cfg.Logger.Warn("the state directory is on a network file system, where working files are slow and locks unreliable; put StateDir on a local disk, and Checkpoints on the network",
			"dir", r.cfg.StateDir, "type", kind)
	}
	loaded, err := r.preflight(ctx)
	if err == nil {
		err = r.claim(ctx, loaded)
	}
	if err == nil {
		err = r.recordJob()
	}
	if err != nil {
		return errors.Join(err, r.unload())
	}
	return nil
}

// claim takes the job and restores it, from an older checkpoint if the newest is
// damaged and that is safe. It keeps the state that is loaded, if that is the newest.
func (r *run) claim(ctx context.Context, loaded *checkpoint.Manifest) (err error) {
	// Of two new jobs, the fenced one may yet be first to publish.
	for err = checkpoint.ErrConflict; errors.Is(err, checkpoint.ErrConflict); {
		if r.last, err = r.log.Claim(ctx); err != nil {
			return err
		}
		if loaded == nil || r.last == nil || r.last.Repeats != loaded.ID {
			if err := r.unload(); err != nil {
				return err
			}
		}
		err = r.restore(ctx)
	}
	if !errors.Is(err, ErrDamaged) || r.last == nil || r.last.Backend == "" || r.last.Backend == job.Savepoint {
		return err
	}
	damage := err
	if r.last, err = r.log.FallBack(ctx, damage, r.replayable()); err != nil {
		return err
	}
	r.cfg.Logger.Warn("going on from an older checkpoint, since the newest is damaged and no output has been committed in between",
		"checkpoint", r.last.Repeats, "damage", damage)
	r.runners = nil
	return r.restore(ctx)
}

// replayable reports whether every input can be read again from an older
// checkpoint. An Inbox cannot: its senders have been told that it has their records.
func (a *App) replayable() bool {
	for _, source := range a.sources {
		if source.inbox() != nil {
			return false
		}
	}
	return true
}

// runID returns the id under which a run stages its output.
func runID(job string, run int64) string {
	if run <= 1 {
		return job
	}
	return fmt.Sprintf("%s-r%06d", job, run)
}

// discard removes the output that earlier runs have staged. It never names a
// later run, so it is harmless even if one has taken over meanwhile.
func (r *run) discard(ctx context.Context) error {
	runs := r.log.Runs()
	if r.log.Run() == 0 && !r.finished() {
		runs = append(runs, 0) // Backfills of a finished job take no number, and so share an id.
	}
	for _, run := range runs {
		for _, out := range r.plan.Outputs {
			if err := r.sinks[out.Topic].Discard(ctx, runID(r.last.Job, run)); err != nil {
				return fmt.Errorf("output %q: %w", out.Topic, err)
			}
		}
	}
	return nil
}

// explain blames a failure on a newer run, if there is one: that discards this
// run's staged output and blobs, so the first sign of it can be any error.
func (r *run) explain(ctx context.Context, err error) error {
	if err == nil || errors.Is(err, ErrFenced) {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	if fenced := r.log.CheckClaim(ctx); errors.Is(fenced, ErrFenced) {
		return fenced
	}
	return err
}
