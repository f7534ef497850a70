package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace/internal/task"
)

// checkShuffles refuses to leave records behind in a channel that is no more.
func (s *session) checkShuffles(ctx context.Context, recorded *catalog) error {
	var errs []error
	for _, topic := range recorded.Shuffles {
		i := slices.IndexFunc(s.links, func(l link) bool { return l.topic == topic })
		ended, needed := i < 0, i >= 0
		for _, channel := range recorded.channels() {
			if s.topic(channel.Topic, "repartition") == topic && (i < 0 || !slices.Contains(s.links[i].channels, channel.Name)) {
				ended, needed = true, needed || s.Needs(channel.Ends)
			}
		}
		if !ended || !needed && s.cfg.DropUnclaimedState {
			continue
		}
		unread, err := s.hasUnreadRecords(ctx, topic, recorded.Topics[topic])
		if err != nil {
			return err
		}
		if !unread {
			continue
		}
		err = fmt.Errorf("the topology no longer has the shuffle through %s as it was, and that still holds records; run the old topology and stop it with a savepoint, which empties it", topic)
		if !needed {
			err = fmt.Errorf("%w, or set DropUnclaimedState to lose them", err)
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func (c *catalog) channels() []channelName {
	if c.Names == nil {
		return nil
	}
	return c.Names.Channels
}

// hasUnreadRecords reports whether a repartition topic has more than watermarks
// after the positions of its tasks.
func (s *session) hasUnreadRecords(ctx context.Context, topic, id string) (bool, error) {
	topics, err := s.cluster.describe(ctx, topic)
	if err != nil {
		return false, err
	}
	if now, exists := topics[topic]; !exists || id != "" && id != now.id {
		if s.cfg.DropUnclaimedState {
			return false, nil
		}
		return false, fmt.Errorf("the topology no longer has the shuffle through %s, which has been deleted with any records that it still held; set DropUnclaimedState to go on without them", topic)
	}
	ends, err := s.cluster.offsets(ctx, logEnd, partitionsOf(topic, topics[topic].partitions)...)
	if err != nil {
		return false, err
	}
	for at, end := range ends {
		err := s.cluster.scan(ctx, at, s.ledger.position(positionName(at)), end, kgo.ReadCommitted(), func(chunks []*kgo.Record) error {
			if slices.ContainsFunc(chunks, func(r *kgo.Record) bool { return !r.Attrs.IsControl() && task.HasRecords(r.Value) }) {
				return errFound
			}
			return nil
		})
		// An instance that still runs the old topology may have purged them meanwhile.
		if errors.Is(err, errFound) || displaced(err) {
			return true, nil
		}
		if err != nil {
			return false, err
		}
	}
	return false, nil
}
