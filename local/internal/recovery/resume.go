package recovery

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/job"
)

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
