package source

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/job"
)

// A kafkaSource reads Kafka, so offsets and times mean to it what they do to the Kafka runtime.
type kafkaSource interface {
	// PositionOf is false unless it reads the Kafka topic that has its topic's name.
	PositionOf(offset int64, topicID string, complete time.Time) (position string, ok bool)

	PositionsAt(ctx context.Context, point job.ResumePoint) (map[string]string, error)
}

// fromOffsets turns what the Kafka runtime has saved into the source's positions, if it can.
func (s *Source) fromOffsets(saved Listing) (l Listing, ok bool) {
	from, ok := s.Inner.(kafkaSource)
	if !ok {
		return l, false
	}
	for _, in := range saved.Partitions {
		offset, err := strconv.ParseInt(in.Position, 10, 64)
		complete := time.Now() // Only a table can have missed a delete.
		if len(in.Complete) > 0 {
			complete = time.UnixMilli(in.Complete[0])
		}
		position, ok := from.PositionOf(offset, in.TopicID, complete)
		if err != nil || !ok {
			return l, false
		}
		l.Partitions = append(l.Partitions, checkpoint.Input{Topic: s.Topic, Partition: in.Partition, Position: position, Watermark: in.Watermark, Reached: offset})
	}
	return l, true
}

// resumeKafka returns the positions that ResumeAt describes.
func (s *Source) resumeKafka(ctx context.Context, from kafkaSource, point job.ResumePoint) (l Listing, _ error) {
	positions, err := from.PositionsAt(ctx, point)
	if err != nil {
		return l, fmt.Errorf("ResumeAt for input %q: %w", s.Topic, err)
	}
	for _, name := range slices.Sorted(maps.Keys(positions)) {
		l.Partitions = append(l.Partitions, checkpoint.Input{Topic: s.Topic, Partition: name, Position: positions[name]})
	}
	return l, nil
}
