package startup

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace/internal/kafka/admin"
	"github.com/millrace-streams/millrace/internal/schema"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
	"github.com/millrace-streams/millrace/kafka/internal/progress"
)

// checkShuffles refuses to leave records behind in a channel that is no more.
func (s *Starter) checkShuffles(ctx context.Context, recorded *plan.Metadata) error {
	var errs []error
	for _, topic := range recorded.Shuffles {
		i := slices.IndexFunc(s.Plan.NamedLinks, func(l plan.Link) bool { return l.Topic == topic })
		ended, needed := i < 0, i >= 0
		for _, channel := range recorded.ChannelNames() {
			kept := i >= 0 && slices.Contains(s.Plan.NamedLinks[i].ChannelNames, channel.Name) &&
				(!slices.Contains(recorded.Combined, channel.Name) || slices.Contains(s.Plan.CombinedChannels(), channel.Name))
			if s.Plan.InternalTopic(channel.Topic, "repartition") == topic && !kept {
				ended, needed = true, needed || s.Plan.Needs(channel.Ends)
			}
		}
		if !ended || !needed && s.Settings.DropUnclaimedState {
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

// hasUnreadRecords reports whether a repartition topic has more than watermarks
// after the positions of its tasks.
func (s *Starter) hasUnreadRecords(ctx context.Context, topic, id string) (bool, error) {
	topics, err := s.Cluster.Describe(ctx, topic)
	if err != nil {
		return false, err
	}
	if now, exists := topics[topic]; !exists || id != "" && id != now.ID {
		if s.Settings.DropUnclaimedState {
			return false, nil
		}
		return false, fmt.Errorf("the topology no longer has the shuffle through %s, which has been deleted with any records that it still held; set DropUnclaimedState to go on without them", topic)
	}
	ends, err := s.Cluster.Offsets(ctx, admin.LogEnd, admin.Partitions(topic, topics[topic].Partitions)...)
	if err != nil {
		return false, err
	}
	for tp, end := range ends {
		err := s.Cluster.Scan(ctx, tp, s.Progress.Position(progress.PositionName(tp)), end, kgo.ReadCommitted(), func(chunks []*kgo.Record) error {
			if slices.ContainsFunc(chunks, func(r *kgo.Record) bool { return !r.Attrs.IsControl() && task.HasRecords(r.Value) }) {
				return admin.ErrFound
			}
			return nil
		})
		// An instance that still runs the old topology may have purged them meanwhile.
		if errors.Is(err, admin.ErrFound) || admin.IsOutOfRange(err) {
			return true, nil
		}
		if err != nil {
			return false, err
		}
	}
	return false, nil
}

// checkChannels refuses to read the records that wait in a repartition topic as a
// type that would lose part of them.
func (s *Starter) checkChannels(ctx context.Context, recorded *plan.Metadata) error {
	var errs []error
	for _, l := range s.Plan.NamedLinks {
		refusal := s.channelRefusal(l, recorded)
		if refusal == nil {
			continue
		}
		if unread, err := s.hasUnreadRecords(ctx, l.Topic, recorded.Topics[l.Topic]); err != nil {
			return err
		} else if unread {
			errs = append(errs, fmt.Errorf("the shuffle through %s still holds records of another type: %s; run the old topology and stop it with a savepoint, which empties it%s",
				l.Topic, refusal.Cause, refusal.Or()))
		}
	}
	return errors.Join(errs...)
}

func (s *Starter) channelRefusal(l plan.Link, recorded *plan.Metadata) *schema.Refusal {
	for _, now := range l.Layouts() {
		if old, ok := schema.Find(recorded.Channels, now.Name); ok {
			if refusal := s.Plan.Catalog.Check(old, now); refusal != nil {
				return refusal
			}
		}
	}
	return nil
}
