package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/statedir"
)

// checkpoints opens the place where this job keeps its checkpoints.
func (r *run) checkpoints(ctx context.Context) (_ checkpoint.Storage, release func() error, err error) {
	location := filepath.Join(r.cfg.StateDir, "checkpoints")
	if r.cfg.Checkpoints != "" {
		owner, err := r.owner()
		if err != nil {
			return nil, nil, err
		}
		if location, err = owner.Find(ctx, r.cfg.Checkpoints, r.storage); err != nil {
			return nil, nil, err
		}
	}
	return r.storage(ctx, location)
}

// owner returns who this job is, as far as its settings and its state directory say.
func (r *run) owner() (checkpoint.Owner, error) {
	id, application, err := statedir.Job(r.cfg.StateDir)
	if err == nil && application != "" && application != r.cfg.Application {
		err = fmt.Errorf("the state directory %s belongs to application %q; set Application to that to go on with it, or give this job a StateDir of its own", r.cfg.StateDir, application)
	}
	return checkpoint.Owner{Application: r.cfg.Application, Job: id}, err
}

// openLog opens the job's checkpoints, and sets last to the newest.
func (r *run) openLog(ctx context.Context, storage checkpoint.Storage) (err error) {
	if r.log = checkpoint.Open(storage); r.cfg.Checkpoints != "" {
		r.log.KeepCopies(filepath.Join(r.cfg.StateDir, "copies"))
	}
	switch r.last, err = r.log.Latest(ctx); {
	case errors.Is(err, ErrDamaged):
		// With no claim, this only adds advice.
		_, err = r.log.FallBack(ctx, err, r.replayable())
		return err
	case err != nil:
		return err
	}
	owner, err := r.owner()
	if err != nil {
		return err
	}
	if r.cfg.Checkpoints == "" && r.last != nil {
		owner.Job = r.last.Job // The checkpoints are the state directory's own.
	}
	if r.log.SetOwner(owner); r.last == nil {
		return r.checkNew(storage)
	}
	if err := r.log.CheckOwner(r.last); err != nil || owner.Job == "" || owner.Job == r.last.Job {
		return err
	}
	return fmt.Errorf("%s holds the checkpoints of job %s, but the state directory %s belongs to job %s; set Checkpoints to where that one's are, or take a new state directory to go on with the other",
		storage.Locate(""), r.last.Job, r.cfg.StateDir, owner.Job)
}

// checkNew refuses to start afresh after a slip in the settings, which would
// repeat all output.
func (r *run) checkNew(storage checkpoint.Storage) error {
	for _, pattern := range []string{"copies/blob-*", "checkpoints/checkpoint-*", filepath.Base(statedir.JobFile(""))} {
		if found, _ := fs.Glob(os.DirFS(r.cfg.StateDir), pattern); len(found) > 0 {
			return fmt.Errorf("there are no checkpoints in %s, but the state directory %s belongs to a job that has some; set Checkpoints to where they are, or start a new job with a new state directory",
				storage.Locate(""), r.cfg.StateDir)
		}
	}
	return nil
}

// recordJob has the state directory remember a job whose checkpoints are elsewhere.
func (r *run) recordJob() error {
	if r.cfg.Checkpoints == "" {
		return nil
	}
	return statedir.SetJob(r.cfg.StateDir, r.last.Job, r.cfg.Application)
}
