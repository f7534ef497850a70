// Package recovery decides what a run of an embedded job starts from. It finds the
// job's checkpoints or its savepoint, makes sure that they are this job's and that
// the inputs still match them, fences earlier runs, and completes or discards the
// output that those have staged.
package recovery

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/millrace-streams/millrace/internal/binding/sink"
	"github.com/millrace-streams/millrace/internal/binding/source"
	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/statedir"
)

// Config describes a job, with the sources and sinks of its topics.
type Config struct {
	job.Settings
	Plan    *graph.Plan
	Sources map[string]*source.Source
	Sinks   map[string]*sink.Sink
}

// A Session is one use of a job's checkpoints: by a run, a savepoint or a query.
type Session struct {
	Config
	Log *checkpoint.Log

	// Last is the newest checkpoint, or nil. A run sets it to each that it publishes.
	Last *checkpoint.Manifest

	// Start is what [Session.TakeOver] has found, as far as it came.
	Start Start

	savepoint *checkpoint.Log // has the blobs of Last, while that is a savepoint
	loader    Loader
	loaded    bool
}

// Start describes how a run starts.
type Start struct {
	RunID    string   // under which it stages output
	Jobs     []string // the ids of the job's ancestors, and then its own
	Resumed  bool     // it goes on from an earlier run's checkpoint
	Finished bool     // there is nothing left to do
}

// With opens a job's checkpoints for a call of f. The caller has locked the state directory.
func With(ctx context.Context, cfg Config, f func(*Session) error) (err error) {
	s := &Session{Config: cfg}
	storage, release, err := s.checkpoints(ctx)
	if err != nil {
		return fmt.Errorf("checkpoints: %w", err)
	}
	defer func() { err = errors.Join(err, release()) }()
	if err := s.openLog(ctx, storage); err != nil {
		return err
	}
	if s.Last != nil && s.Last.Backend == job.Savepoint {
		return fmt.Errorf("%s holds a savepoint, which the job would delete as an old checkpoint; give it as FromSavepoint instead", storage.Locate(""))
	}
	return f(s)
}

// HasCheckpoint is false until a run has saved state. A job's first manifest has only its id.
func (s *Session) HasCheckpoint() bool { return s.Last != nil && s.Last.Backend != "" }

// checkpoints opens the place where this job keeps its checkpoints.
func (s *Session) checkpoints(ctx context.Context) (_ checkpoint.Storage, release func() error, err error) {
	location := filepath.Join(s.StateDir, "checkpoints")
	if s.Checkpoints != "" {
		owner, err := s.owner()
		if err != nil {
			return nil, nil, err
		}
		if location, err = owner.Find(ctx, s.Checkpoints, s.OpenStorage); err != nil {
			return nil, nil, err
		}
	}
	return s.OpenStorage(ctx, location)
}

// owner returns who this job is, as far as its settings and its state directory say.
func (s *Session) owner() (checkpoint.Owner, error) {
	id, application, err := statedir.Job(s.StateDir)
	if err == nil && application != "" && application != s.Application {
		err = fmt.Errorf("the state directory %s belongs to application %q; set Application to that to go on with it, or give this job a StateDir of its own", s.StateDir, application)
	}
	return checkpoint.Owner{Application: s.Application, Job: id}, err
}

// openLog opens the job's checkpoints, and sets Last to the newest.
func (s *Session) openLog(ctx context.Context, storage checkpoint.Storage) (err error) {
	if s.Log = checkpoint.Open(storage); s.Checkpoints != "" {
		s.Log.KeepCopies(filepath.Join(s.StateDir, "copies"))
	}
	switch s.Last, err = s.Log.Latest(ctx); {
	case errors.Is(err, checkpoint.ErrDamaged):
		// With no claim, this only adds advice.
		_, err = s.Log.FallBack(ctx, err, s.replayable())
		return err
	case err != nil:
		return err
	}
	owner, err := s.owner()
	if err != nil {
		return err
	}
	if s.Checkpoints == "" && s.Last != nil {
		owner.Job = s.Last.Job // The checkpoints are the state directory's own.
	}
	if s.Log.SetOwner(owner); s.Last == nil {
		return s.checkNew(storage)
	}
	if err := s.Log.CheckOwner(s.Last); err != nil || owner.Job == "" || owner.Job == s.Last.Job {
		return err
	}
	return fmt.Errorf("%s holds the checkpoints of job %s, but the state directory %s belongs to job %s; set Checkpoints to where that one's are, or take a new state directory to go on with the other",
		storage.Locate(""), s.Last.Job, s.StateDir, owner.Job)
}

// checkNew refuses to start afresh after a slip in the settings, which would
// repeat all output.
func (s *Session) checkNew(storage checkpoint.Storage) error {
	for _, pattern := range []string{"copies/blob-*", "checkpoints/checkpoint-*", filepath.Base(statedir.JobFile(""))} {
		if found, _ := fs.Glob(os.DirFS(s.StateDir), pattern); len(found) > 0 {
			return fmt.Errorf("there are no checkpoints in %s, but the state directory %s belongs to a job that has some; set Checkpoints to where they are, or start a new job with a new state directory",
				storage.Locate(""), s.StateDir)
		}
	}
	return nil
}

// recordJob has the state directory remember a job whose checkpoints are elsewhere.
func (s *Session) recordJob() error {
	if s.Checkpoints == "" {
		return nil
	}
	return statedir.SetJob(s.StateDir, s.Last.Job, s.Application)
}
