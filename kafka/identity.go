package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
)

// An offset means something only in the topic that it was read from, and only
// while that holds the same records. So the catalog has the id of each topic.

// identify records the ids of the topics that the application reads.
func (l *layout) identify(c, recorded *catalog) {
	changelogs, shuffles := l.internal()
	c.Topics, c.Former = map[string]string{}, map[string]string{}
	for _, topic := range slices.Concat(l.inputTopics(), slices.Collect(maps.Keys(changelogs)), slices.Collect(maps.Keys(shuffles))) {
		c.Topics[topic] = l.topics[topic].id
	}
	c.Widths = map[string]int{}
	for _, topic := range l.inputTopics() {
		c.Widths[topic] = cmp.Or(recorded.Widths[topic], l.topics[topic].partitions)
	}
	maps.Copy(c.Former, recorded.Former)
	maps.Copy(c.Former, recorded.Topics)
	maps.DeleteFunc(c.Former, func(topic, _ string) bool { _, read := c.Topics[topic]; return read })
}

func (s *session) refuseDeleted(topic string) error {
	remedy := startOver
	if slices.Contains(s.plan.inputTopics(), topic) {
		remedy = "start a new Application from a savepoint, with ResumeAt for this topic, or start over with millrace reset, which rebuilds the state from only what the inputs still hold"
	}
	return fmt.Errorf("topic %s has been deleted since the application last ran, so its state and offsets no longer agree; %s", topic, remedy)
}

// checkIdentities comes before any topic is made, and before any is written to.
func (s *session) checkIdentities(ctx context.Context, recorded, now *catalog) error {
	kept := slices.DeleteFunc(slices.Sorted(maps.Keys(now.Topics)), func(topic string) bool {
		return recorded.Topics[topic] == "" && !slices.Contains(recorded.Shuffles, topic)
	})
	topics, err := s.cluster.expect(ctx, kept...)
	if err != nil {
		return err
	}
	var errs []error
	for _, name := range kept {
		// The first release recorded no ids of repartition topics.
		switch topic, exists := topics[name]; {
		case !exists || cmp.Or(recorded.Topics[name], topic.id) != topic.id:
			errs = append(errs, s.refuseDeleted(name))
		case slices.Contains(recorded.Shuffles, name):
			errs = append(errs, s.checkShuffleEnds(ctx, partitionsOf(name, topic.partitions)))
		}
	}
	return worst(errs...)
}

// checkShuffleEnds refuses a repartition topic that is shorter than what was read of
// it. Once the tasks upstream had filled it again, that would no longer show.
func (s *session) checkShuffleEnds(ctx context.Context, places []place) error {
	positions := map[place]int64{}
	for _, at := range places {
		positions[at] = s.ledger.position(positionName(at))
	}
	ends, err := s.cluster.offsets(ctx, logEnd, places...)
	if i := slices.IndexFunc(places, func(at place) bool { return positions[at] > ends[at] }); i >= 0 && err == nil {
		return fmt.Errorf("%v ends at offset %d, and had been read up to %d, so it has been deleted or has lost records; %s", places[i], ends[places[i]], positions[places[i]], startOver)
	}
	return err
}

// confirmIdentities makes sure that a task which is about to start reads the
// catalog's topics. One may have been replaced since the session began.
func (r *replica) confirmIdentities(c *catalog, places []place) error {
	s, names := r.s, slices.Sorted(maps.Keys(byTopic(places)))
	var topics map[string]topicInfo
	err := s.cfg.persist(r.ctx, func() (err error) {
		topics, err = s.cluster.expect(r.ctx, names...)
		return err
	})
	if err != nil {
		return err
	}
	for _, name := range names {
		if id := s.topics[name].id; topics[name].id != id || cmp.Or(c.Topics[name], id) != id {
			return passing{fmt.Errorf("topic %s has been replaced", name)}
		}
	}
	return nil
}

// forgetReplaced drops the positions in topics that the topology reads again, if
// they have been made anew since it last did.
func (s *session) forgetReplaced(recorded *catalog) {
	for _, at := range s.slots {
		for _, stage := range at.stages {
			for _, read := range s.reads(stage, at.partition) {
				if id := recorded.Former[read.topic]; id != "" && id != s.topics[read.topic].id {
					s.forgetPosition(s.inputName(read, stage.Global(), at))
				}
			}
		}
	}
}

// forgetPosition has a partition read from its start, once the transaction commits.
func (s *session) forgetPosition(name string) {
	s.producer.note(s.ledger.at, name, entry{}.reset().add(name).add(completeName(name)))
}

// A truncation records that a partition had been read up to one offset when the
// brokers cut it back to another. New records then hide that.
type truncation struct {
	Read int64 `json:"read"`
	End  int64 `json:"end"`
}

func truncationKey(inputName string) string { return "truncated/" + inputName }

// noteTruncation follows a fetch that found the log shorter than it was. The next
// session decides whether anything that was committed depends on what is gone.
func (in *input) noteTruncation(end int64, cause error) error {
	if loss, ok := errors.AsType[*kgo.ErrDataLoss](cause); ok {
		end = min(end, loss.ResetTo)
	}
	s := in.r.s
	if err := s.writeAtOnce(s.ctx, truncationKey(in.name), truncation{in.fetched, end}); err != nil {
		return err
	}
	return passing{fmt.Errorf("%v no longer reaches offset %d: %w", in.place, in.fetched, cause)}
}

// checkTruncation refuses to resume in a part of the log that the brokers have lost.
func (in *input) checkTruncation() error {
	s, key := in.r.s, truncationKey(in.name)
	t, err := document[truncation](s.ledger, key)
	if err != nil {
		return err
	}
	lost := t.End < in.fetched && in.fetched <= t.Read
	if !lost && in.fetched > in.end {
		lost, *t = true, truncation{in.fetched, in.end}
		if err := s.writeAtOnce(s.ctx, key, t); err != nil {
			return err
		}
	}
	switch {
	case lost && in.unpacker != nil:
		return fmt.Errorf("%v was cut back to offset %d after it had been read up to %d, so the brokers have lost records; %s", in.place, t.End, in.fetched, startOver)
	case lost && !s.cfg.SkipGaps:
		return fmt.Errorf("input %q, partition %d was cut back to offset %d after it had been read up to %d, so the brokers have lost records that the state has had; set SkipGaps to keep their effect and go on at offset %[3]d, or %[5]s",
			in.topic, in.partition, t.End, in.fetched, startOver)
	case lost:
		s.cfg.Logger.Warn("going back in an input that has lost records", "topic", in.topic, "partition", in.partition, "from", in.fetched, "to", t.End)
		in.fetched = t.End
	}
	if *t != (truncation{}) {
		s.writeDocument(key, truncation{})
	}
	return nil
}
