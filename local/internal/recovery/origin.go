package recovery

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/job"
)

// begin publishes a new job's first manifest. The job's id is saved before any
// output bears it, so that a crash leaves no staged files that the next run
// does not know as its own. Its savepoint is saved for the same reason: a run
// that forgot it would start from nothing.
func (s *Session) begin(ctx context.Context, savepoint string) error {
	s.Last = &checkpoint.Manifest{Job: newJobID(), ID: 1, Time: time.Now(), Origin: savepoint}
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

func newJobID() string {
	now := strings.Replace(time.Now().UTC().Format("20060102T150405.000"), ".", "", 1)
	return now + strings.ToLower(rand.Text()[:6])
}

// resumeInputs gives a savepoint the positions that this job's sources start at.
func (s *Session) resumeInputs(ctx context.Context, saved *checkpoint.Manifest) error {
	topics := slices.Sorted(maps.Keys(s.Sources))
	points, err := job.ResumePoints(s.ResumeAt, saved, topics, s.DropUnclaimedState)
	if err != nil {
		return err
	}
	var errs []error
	var said []checkpoint.Input
	for _, topic := range topics {
		point, given := points[topic]
		switch has := slices.ContainsFunc(saved.Inputs, func(in checkpoint.Input) bool { return in.Topic == topic }); {
		case has && saved.Runtime != "" && !given:
			errs = append(errs, job.NeedsResume(topic, "its saved positions are Kafka's offsets"))
		case has && saved.Runtime == "" && given:
			errs = append(errs, job.NeedlessResume(topic))
		case point.End || !point.Time.IsZero():
			errs = append(errs, fmt.Errorf("input %q: only Kafka can resume at an end or a time; give ResumeAt millrace.FromStart or millrace.FromOffsets", topic))
		case point.Offsets != nil:
			inputs, err := s.skipRows(ctx, topic, point.Offsets)
			said, errs = append(said, inputs...), append(errs, err)
		}
	}
	if saved.Runtime != "" {
		saved.Inputs, saved.Runtime = nil, ""
	}
	saved.Inputs = append(saved.Inputs, said...)
	return errors.Join(errs...)
}

// skipRows returns the positions after so many rows of each of a topic's partitions.
func (s *Session) skipRows(ctx context.Context, topic string, rows []int64) (inputs []checkpoint.Input, _ error) {
	names, err := s.Sources[topic].Partitions(ctx)
	if err != nil {
		return nil, fmt.Errorf("input %q: %w", topic, err)
	}
	if len(names) != len(rows) {
		return nil, fmt.Errorf("input %q has %d partitions, and ResumeAt has %d offsets; give one for each", topic, len(names), len(rows))
	}
	for i, name := range names {
		inputs = append(inputs, checkpoint.Input{Topic: topic, Partition: name, Skip: int(rows[i])})
	}
	return inputs, nil
}
