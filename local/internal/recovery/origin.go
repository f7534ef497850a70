package recovery

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/millrace-streams/millrace/internal/binding/sink"
	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/job"
)

// begin publishes a new job's first manifest. The job's id is saved before any
// output bears it, so that a crash leaves no staged files that the next run
// does not know as its own. Its savepoint is saved for the same reason: a run
// that forgot it would start from nothing.
func (s *Session) begin(ctx context.Context, savepoint string) error {
	s.Last = &checkpoint.Manifest{Job: sink.NewJobID(), ID: 1, Time: time.Now(), Origin: savepoint}
	return s.Log.Publish(ctx, s.Last)
}

// origin makes sure that there is a job in the log, and that it is the one from
// the savepoint if one is given. If the job has yet to take a checkpoint of its
// own, it sets the run up to restore its savepoint, until release is called.
func (s *Session) origin(ctx context.Context) (release func() error, err error) {
	release = func() error { return nil }
	location := checkpoint.Absolute(s.FromSavepoint)
	name := checkpoint.Redact(location)
	switch {
	case s.Last == nil && location == "" && len(s.ResumeAt) > 0:
		return release, job.ErrNoSavepoint
	case s.Last == nil && location == "":
		return release, s.begin(ctx, "")
	case s.Last == nil:
	case location != "" && name != s.Last.Origin:
		return release, fmt.Errorf("%s already holds a job that did not start from the savepoint %s; use a new state directory to start from it, or leave the savepoint out to go on with that job", s.StateDir, name)
	case s.Last.Origin == "" || s.Last.Backend != "":
		return release, nil
	case location != "":
	case checkpoint.IsBucket(s.Last.Origin):
		// The manifest has the URL without its settings, which may be secret.
		return release, fmt.Errorf("the job has yet to take a checkpoint since it started from the savepoint %s; give that as FromSavepoint again", s.Last.Origin)
	default:
		location, name = s.Last.Origin, s.Last.Origin
	}

	storage, closeStorage, err := s.OpenStorage(ctx, location)
	if err != nil {
		return release, err
	}
	log, saved, err := job.OpenSavepoint(ctx, storage)
	if err != nil {
		return closeStorage, err
	}
	if err := s.resumeInputs(ctx, saved); err != nil {
		return closeStorage, fmt.Errorf("savepoint %s: %w", name, err)
	}
	if s.Last == nil {
		if err := s.begin(ctx, name); err != nil {
			return closeStorage, err
		}
	}
	if saved.Job != "" {
		saved.Ancestors = append(saved.Ancestors, saved.Job)
	}
	saved.Job, saved.ID, saved.Origin, saved.Finished = s.Last.Job, s.Last.ID, name, false
	s.Last, s.savepoint = saved, log
	return closeStorage, nil
}

// resumeInputs gives a savepoint the positions that this job's sources start at.
func (s *Session) resumeInputs(ctx context.Context, saved *checkpoint.Manifest) error {
	points, err := job.ResumePoints(s.ResumeAt, saved, s.topics(), s.DropUnclaimedState)
	if err != nil {
		return err
	}
	var errs []error
	// Upgrades need to know of the topics that were read, and are no longer.
	inputs := slices.DeleteFunc(slices.Clone(saved.Inputs), func(in checkpoint.Input) bool { return saved.Runtime != "" || s.Sources[in.Topic] != nil })
	for _, topic := range s.topics() {
		from, err := s.Sources[topic].Resume(ctx, saved, points)
		inputs, errs = append(inputs, from.Partitions...), append(errs, err)
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	saved.Inputs, saved.Runtime = inputs, ""
	return s.checkUnreleased(ctx, saved)
}
