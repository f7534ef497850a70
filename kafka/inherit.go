package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// checkInherited is for an application's first start, which may take over from
// Kafka Streams. That one's changelogs and offsets will do as they are. What it has
// left in a repartition topic will not, and would be missing from the results.
func (s *session) checkInherited(ctx context.Context) error {
	committed, err := s.cluster.FetchOffsets(ctx, s.application)
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return s.cfg.explain("fetch the group's offsets", err)
	}
	_, shuffles := s.internal()
	names := slices.Collect(maps.Keys(shuffles))
	for topic := range committed {
		if strings.HasPrefix(topic, s.application+"-") && strings.HasSuffix(topic, "-repartition") && !slices.Contains(s.inputTopics(), topic) {
			names = append(names, topic)
		}
	}
	topics, err := s.cluster.describe(ctx, names...)
	if err != nil {
		return err
	}
	for _, topic := range slices.Sorted(maps.Keys(topics)) {
		unread, err := s.hasUnread(ctx, partitionsOf(topic, topics[topic].partitions))
		if err != nil {
			return err
		}
		if !unread {
			continue
		}
		// Another instance may have started meanwhile, and then they are its records.
		if err := s.ledger.catchUp(ctx, s.cluster, logEnd); err != nil {
			return err
		}
		if recorded, err := document[catalog](s.ledger, catalogKey); err != nil || recorded.Shape != "" {
			return err
		}
		return fmt.Errorf("topic %s has unprocessed records of another program, such as Kafka Streams, which Millrace cannot read; pause the input, run that program until its group has no lag, and stop it again, or choose another Application", topic)
	}
	return nil
}

// hasUnread reports whether any committed record, other than a transaction's
// marker, follows the group's offsets.
func (s *session) hasUnread(ctx context.Context, places []place) (bool, error) {
	marks, marksErr := s.cluster.marks(ctx, places...)
	firsts, firstsErr := s.cluster.offsets(ctx, logStart, places...)
	ends, endsErr := s.cluster.offsets(ctx, logEnd, places...)
	if err := worst(marksErr, firstsErr, endsErr); err != nil {
		return false, err
	}
	client, err := s.cfg.newConsumer()
	if err != nil {
		return false, err
	}
	defer client.Close()
	for _, at := range places {
		if from := max(marks[at].offset, firsts[at]); from < ends[at] {
			consume(client, at, kgo.NewOffset().At(from))
		} else {
			delete(ends, at)
		}
	}
	for len(ends) > 0 {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return false, s.cfg.explain("read topic "+places[0].topic, err)
		}
		for r := range fetches.RecordsAll() {
			if !r.Attrs.IsControl() {
				return true, nil
			}
			if at := (place{r.Topic, r.Partition}); r.Offset+1 >= ends[at] {
				delete(ends, at)
			}
		}
	}
	return false, nil
}
