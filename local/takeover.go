package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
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

// openLog opens the job's checkpoints, and sets last to the newest.
func (r *run) openLog(ctx context.Context, storage checkpoint.Storage) (err error) {
	copies := filepath.Join(r.cfg.StateDir, "copies")
	if r.log = checkpoint.Open(storage); r.cfg.Checkpoints != "" {
		r.log.KeepCopies(copies)
	}
	switch r.last, err = r.log.Latest(ctx); {
	case errors.Is(err, ErrDamaged):
		// With no claim, this only adds advice.
		_, err = r.log.FallBack(ctx, err, r.replayable())
		return err
	case err != nil || r.last != nil:
		return err
	}
	// Starting afresh after a slip in the settings would repeat all output.
	for _, pattern := range []string{"copies/blob-*", "checkpoints/checkpoint-*"} {
		if found, _ := fs.Glob(os.DirFS(r.cfg.StateDir), pattern); len(found) > 0 {
			return fmt.Errorf("there are no checkpoints in %s, but the state directory %s belongs to a job that has some; set Checkpoints to where they are, or start a new job with a new state directory",
				storage.Locate(""), r.cfg.StateDir)
		}
	}
	return nil
}

// takeOver fences earlier runs and restores the job, from an older checkpoint
// if the newest is damaged and that is safe.
func (r *run) takeOver(ctx context.Context) (err error) {
	if kind := networkFileSystem(r.cfg.StateDir); kind != "" {
		r.cfg.Logger.Warn("the state directory is on a network file system, where working files are slow and locks unreliable; put StateDir on a local disk, and Checkpoints on the network",
			"dir", r.cfg.StateDir, "type", kind)
	}
	// Of two new jobs, the fenced one may yet be first to publish.
	for err = checkpoint.ErrConflict; errors.Is(err, checkpoint.ErrConflict); {
		if r.last, err = r.log.Claim(ctx); err != nil {
			return err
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
	for _, run := range r.log.Runs() {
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
