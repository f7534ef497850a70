package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace/kafka/internal/admin"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
	"github.com/millrace-streams/millrace/kafka/internal/progress"
)

func (s *session) refuseDeleted(topic string) error {
	remedy := startOver
	if slices.Contains(s.plan.InputTopics(), topic) {
		remedy = "start a new Application from a savepoint, with ResumeAt for this topic, or start over with millrace reset, which rebuilds the state from only what the inputs still hold"
	}
	return fmt.Errorf("topic %s has been deleted since the application last ran, so its state and offsets no longer agree; %s", topic, remedy)
}

// checkIdentities comes before any topic is made, and before any is written to.
func (s *session) checkIdentities(ctx context.Context, recorded, now *plan.Metadata) error {
	kept := slices.DeleteFunc(slices.Sorted(maps.Keys(now.Topics)), func(topic string) bool {
		return recorded.Topics[topic] == "" && !slices.Contains(recorded.Shuffles, topic)
	})
	topics, err := s.cluster.DescribeExpected(ctx, kept...)
	if err != nil {
		return err
	}
	var errs []error
	for _, name := range kept {
		// The first release recorded no ids of repartition topics.
		switch topic, exists := topics[name]; {
		case !exists || cmp.Or(recorded.Topics[name], topic.ID) != topic.ID:
			errs = append(errs, s.refuseDeleted(name))
		case slices.Contains(recorded.Shuffles, name):
			errs = append(errs, s.checkShuffleEnds(ctx, admin.Partitions(name, topic.Partitions)))
		}
	}
	return admin.MostSevere(errs...)
}

// checkShuffleEnds refuses a repartition topic that is shorter than what was read of
// it. Once the tasks upstream had filled it again, that would no longer show.
func (s *session) checkShuffleEnds(ctx context.Context, tps []admin.TopicPartition) error {
	positions := map[admin.TopicPartition]int64{}
	for _, tp := range tps {
		positions[tp] = s.progressLog.Position(progress.PositionName(tp))
	}
	ends, err := s.cluster.Offsets(ctx, admin.LogEnd, tps...)
	if i := slices.IndexFunc(tps, func(tp admin.TopicPartition) bool { return positions[tp] > ends[tp] }); i >= 0 && err == nil {
		return fmt.Errorf("%v ends at offset %d, and had been read up to %d, so it has been deleted or has lost records; %s", tps[i], ends[tps[i]], positions[tps[i]], startOver)
	}
	return err
}

// confirmIdentities makes sure that a task which is about to start reads the topics
// that the metadata records. One may have been replaced since the session began.
func (r *replica) confirmIdentities(m *plan.Metadata, tps []admin.TopicPartition) error {
	s, names := r.s, slices.Sorted(maps.Keys(admin.ByTopic(tps)))
	var topics map[string]admin.Topic
	err := s.cfg.client.Retry(r.ctx, func() (err error) {
		topics, err = s.cluster.DescribeExpected(r.ctx, names...)
		return err
	})
	if err != nil {
		return err
	}
	for _, name := range names {
		if id := s.Topics[name].ID; topics[name].ID != id || cmp.Or(m.Topics[name], id) != id {
			return admin.Retriable(fmt.Errorf("topic %s has been replaced", name))
		}
	}
	return nil
}

// forgetReplaced drops the positions in topics that the topology reads again, if
// they have been made anew since it last did.
func (s *session) forgetReplaced(recorded *plan.Metadata) {
	for _, id := range s.TaskIDs {
		for _, stage := range id.Stages {
			for _, read := range s.Reads(stage, id.Partition) {
				if former := recorded.Former[read.Topic]; former != "" && former != s.Topics[read.Topic].ID {
					s.forgetPosition(s.InputName(read, stage.Global(), id))
				}
			}
		}
	}
}

// forgetPosition has a partition read from its start, once the transaction commits.
func (s *session) forgetPosition(name string) {
	s.producer.WriteProgress(s.progressLog.Partition, name, progress.Entry{}.Reset().Add(name).Add(completeName(name)))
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
	return admin.Retriable(fmt.Errorf("%v no longer reaches offset %d: %w", in.TopicPartition, in.fetched, cause))
}

// checkTruncation refuses to resume in a part of the log that the brokers have lost.
func (in *input) checkTruncation() error {
	s, key := in.r.s, truncationKey(in.name)
	t, err := progress.Document[truncation](s.progressLog, key)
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
		return fmt.Errorf("%v was cut back to offset %d after it had been read up to %d, so the brokers have lost records; %s", in.TopicPartition, t.End, in.fetched, startOver)
	case lost && !s.cfg.SkipGaps:
		return fmt.Errorf("input %q, partition %d was cut back to offset %d after it had been read up to %d, so the brokers have lost records that the state has had; set SkipGaps to keep their effect and go on at offset %[3]d, or %[5]s",
			in.Topic, in.Partition, t.End, in.fetched, startOver)
	case lost:
		s.cfg.Logger.Warn("going back in an input that has lost records", "topic", in.Topic, "partition", in.Partition, "from", in.fetched, "to", t.End)
		in.fetched = t.End
	}
	if *t != (truncation{}) {
		s.writeDocument(key, truncation{})
	}
	return nil
}
