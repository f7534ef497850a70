package kafka

import (
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
)

// probeOffsets is how much of each end of a partition's backlog is probed.
const probeOffsets = 1 << 13

// An offsetRange is the offsets from one up to another.
type offsetRange struct{ from, to int64 }

// probe looks for misplaced keys in the backlog of the inputs that are joined at once,
// before any task starts. A task would otherwise commit that a record has no match,
// while the row waited in a partition that another task had yet to read.
func (s *session) probe(ctx context.Context, recorded *catalog) error {
	var places []place
	for _, stage := range s.Stages {
		for _, in := range stage.Inputs {
			if s.mustMatch(stage) && s.found[in.Topic] == 0 {
				places = append(places, partitionsOf(in.Topic, s.tasks[stage.ID])...)
			}
		}
	}
	if len(places) == 0 {
		return nil
	}
	firsts, firstsErr := s.cluster.offsets(ctx, logStart, places...)
	ends, endsErr := s.cluster.offsets(ctx, stableEnd, places...)
	if err := worst(firstsErr, endsErr); err != nil {
		return err
	}
	oldest, newest := map[place]offsetRange{}, map[place]offsetRange{}
	for _, at := range places {
		from, to := max(firsts[at], s.ledger.position(positionName(at))), ends[at]
		if recorded.Ends != nil {
			to = min(to, recorded.Ends[at.String()])
		}
		if from < to {
			oldest[at] = offsetRange{from, min(from+probeOffsets, to)}
		}
		if from+probeOffsets < to {
			newest[at] = offsetRange{max(from+probeOffsets, to-probeOffsets), to}
		}
	}
	if err := s.probeRanges(ctx, oldest); err != nil {
		return err
	}
	return s.probeRanges(ctx, newest)
}

func (s *session) probeRanges(ctx context.Context, ranges map[place]offsetRange) error {
	if len(ranges) == 0 {
		return nil
	}
	client, err := s.cfg.newConsumer()
	if err != nil {
		return err
	}
	defer client.Close()
	for at, span := range ranges {
		consume(client, at, kgo.NewOffset().At(span.from))
	}
	for len(ranges) > 0 {
		polling, cancel := context.WithTimeout(ctx, stallProbe)
		fetches := client.PollFetches(polling)
		stalled := polling.Err() != nil
		if cancel(); !stalled || ctx.Err() != nil {
			if err := fetches.Err(); err != nil {
				return s.cfg.explain("read the inputs", err)
			}
		}
		for r := range fetches.RecordsAll() {
			at, partitions := place{r.Topic, r.Partition}, s.topics[r.Topic].partitions
			span, ok := ranges[at]
			if !ok {
				continue
			}
			if !r.Attrs.IsControl() && r.Offset < span.to && misplaced(r.Key, r.Partition, partitions) {
				return s.reshuffleFor(ctx, at.origin(), r.Offset, partitions)
			}
			ranges[at] = offsetRange{r.Offset + 1, span.to}
		}
		for _, at := range slices.Collect(maps.Keys(ranges)) {
			if span := ranges[at]; span.from >= span.to || stalled && s.cluster.skipVoid(ctx, at, span.from) >= span.to {
				delete(ranges, at)
				client.RemoveConsumePartitions(at.set())
			}
		}
	}
	return nil
}
