package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/job"
)

// A resumption is where a partition starts in an application from a savepoint.
type resumption struct {
	offset int64
	saved  checkpoint.Input // zero if the offset is the user's
}

// resumptions leaves out the partitions that begin at the group's offset, or at their start.
func (s *session) resumptions(ctx context.Context, m *checkpoint.Manifest) (map[place]resumption, error) {
	points, err := job.ResumePoints(s.cfg.ResumeAt, m, s.inputTopics(), s.cfg.DropUnclaimedState)
	if err != nil {
		return nil, err
	}
	found := map[place]resumption{}
	var errs []error
	for _, stage := range s.Stages {
		for _, in := range stage.Inputs {
			err := s.resumeTopic(ctx, found, in.Topic, in.Global, m, points)
			if isPassing(err) {
				return nil, err
			}
			errs = append(errs, err)
		}
	}
	return found, errors.Join(errs...)
}

func (s *session) resumeTopic(ctx context.Context, found map[place]resumption, topic string, global bool, m *checkpoint.Manifest, points map[string]job.ResumePoint) error {
	places := s.partitions(topic)
	e, extentErr := s.listExtent(ctx, places...)
	marks, marksErr := s.cluster.mustFetchMarks(ctx, places...)
	if err := worst(extentErr, marksErr); err != nil {
		return err
	}
	saved, misfit := s.savedOffsets(m, topic, e)
	switch point, given := points[topic]; {
	case given && slices.ContainsFunc(saved, func(r resumption) bool { return r.saved.TopicID != "" }):
		return job.NeedlessResume(topic)
	case given && !global && slices.ContainsFunc(places, func(at place) bool { return marks[at].moved() }):
		return fmt.Errorf("input %q: the group %s has offsets in it, and ResumeAt says where it resumes too; leave it out of ResumeAt, or choose a new Application", topic, s.application)
	case given:
		return s.resumeAt(ctx, found, places, point, e)
	case misfit != "" && (global || slices.ContainsFunc(places, func(at place) bool { return marks[at].offset < 0 })):
		return job.NeedsResume(topic, misfit)
	}
	for _, at := range places {
		if i := slices.IndexFunc(saved, func(r resumption) bool { return r.saved.Partition == at.origin().Partition }); i >= 0 {
			found[at] = saved[i]
		} else if len(saved) > 0 {
			found[at] = resumption{} // It has been added since, so all that it ever had is unread.
		}
	}
	return nil
}

// savedOffsets returns a savepoint's positions in a topic, or why they do not apply.
func (s *session) savedOffsets(m *checkpoint.Manifest, topic string, e extent) (saved []resumption, misfit string) {
	for _, in := range m.Inputs {
		if in.Topic != topic {
			continue
		}
		partition, partitionErr := strconv.ParseInt(in.Partition, 10, 32)
		offset, offsetErr := strconv.ParseInt(in.Position, 10, 64)
		switch end, exists := e.ends[place{topic, int32(partition)}]; {
		case m.Runtime != runtimeName || partitionErr != nil || offsetErr != nil:
			return nil, "its saved positions are not Kafka's offsets"
		case in.TopicID != "" && in.TopicID != s.topics[topic].id:
			return nil, "its saved offsets are of another topic of that name, which has been deleted or is in another cluster"
		case !exists || offset > end:
			return nil, fmt.Sprintf("it does not reach the saved offset %d of partition %d, as after it has been deleted and made again", offset, partition)
		}
		saved = append(saved, resumption{offset, in})
	}
	return saved, ""
}

// resumeAt finds the offsets that the user has described.
func (s *session) resumeAt(ctx context.Context, found map[place]resumption, places []place, point job.ResumePoint, e extent) (err error) {
	offsets := e.starts
	switch {
	case point.End:
		offsets = e.ends
	case !point.Time.IsZero():
		if offsets, err = s.cluster.mustList(ctx, edge{timestamp: point.Time.UnixMilli()}, places...); err != nil {
			return err
		}
	case point.Offsets == nil:
	case len(point.Offsets) != len(places):
		return fmt.Errorf("input %q has %d partitions, and ResumeAt has %d offsets; give one for each", places[0].topic, len(places), len(point.Offsets))
	default:
		offsets = map[place]int64{}
		for i, at := range places {
			if offsets[at] = point.Offsets[i]; offsets[at] > e.ends[at] || offsets[at] < e.deleted[at] {
				return fmt.Errorf("input %q, partition %d: ResumeAt has the offset %d; give one from its start, %d, to its end, %d", at.topic, at.partition, offsets[at], e.starts[at], e.ends[at])
			}
		}
	}
	for at, offset := range offsets {
		if offset < 0 {
			offset = e.ends[at] // No record is as late as the time.
		}
		found[at] = resumption{offset: offset}
	}
	return nil
}

// partitions returns those of a topic that the layout knows.
func (l *layout) partitions(topic string) []place {
	return partitionsOf(topic, l.topics[topic].partitions)
}

// resumeOffset returns where a task goes on in a partition, given its name in the
// ledger, and false if that is its start. The ledger outlasts the group's
// offsets, but Kafka's tools can move those of an input.
func (s *session) resumeOffset(name string, at place, global bool, committed mark) (int64, bool) {
	saved := s.ledger.get(name)
	switch {
	case !global && committed.moved() && (len(saved) == 0 || slices.Contains(s.inputTopics(), at.topic)):
		return committed.offset, true
	case len(saved) > 0:
		return saved[0], true
	}
	// All that a partition has ever had is unread if it was added after the first start.
	recorded, _ := document[catalog](s.ledger, catalogKey)
	width := recorded.Widths[at.topic]
	return 0, !global && width > 0 && int(at.partition) >= width
}
