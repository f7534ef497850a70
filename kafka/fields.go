package kafka

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/millrace-streams/millrace/internal/schema"
)

// channelLayouts returns the layouts of the records in repartition topics.
func (b *blueprint) channelLayouts() (channels []schema.Store) {
	for _, l := range b.links {
		if l.format == nil {
			continue
		}
		for i, channel := range l.format.Channels {
			channels = append(channels, channel.Layout(l.channelName(i)))
		}
	}
	return channels
}

func (l link) channelName(i int) string { return l.topic + "/" + l.channels[i] }

// layoutLines returns the layouts of all that the application keeps in Kafka.
// Instances that differ in them must not share tasks: one would write rows again
// without the fields that only the other has.
func (b *blueprint) layoutLines() (lines []string) {
	for _, s := range slices.Concat(b.Catalog.Stores(), b.channelLayouts()) {
		line, _ := json.Marshal(s)
		lines = append(lines, string(line))
	}
	slices.Sort(lines)
	return lines
}

// checkChannels refuses to read the records that wait in a repartition topic as a
// type that would lose part of them.
func (s *session) checkChannels(ctx context.Context, recorded *catalog) error {
	var errs []error
	for _, l := range s.links {
		refusal := s.channelRefusal(l, recorded)
		if refusal == nil {
			continue
		}
		if unread, err := s.hasUnreadRecords(ctx, l.topic, recorded.Topics[l.topic]); err != nil {
			return err
		} else if unread {
			errs = append(errs, fmt.Errorf("the shuffle through %s still holds records of another type: %s; run the old topology and stop it with a savepoint, which empties it%s",
				l.topic, refusal.Cause, refusal.Or()))
		}
	}
	return errors.Join(errs...)
}

func (s *session) channelRefusal(l link, recorded *catalog) *schema.Refusal {
	if l.format == nil {
		return nil
	}
	for i, channel := range l.format.Channels {
		if old, ok := schema.Find(recorded.Channels, l.channelName(i)); ok {
			if refusal := s.Catalog.Check(old, channel.Layout(old.Name)); refusal != nil {
				return refusal
			}
		}
	}
	return nil
}
