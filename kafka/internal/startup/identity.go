package startup

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/millrace-streams/millrace/kafka/internal/admin"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
	"github.com/millrace-streams/millrace/kafka/internal/progress"
	"github.com/millrace-streams/millrace/kafka/internal/txn"
)

func (s *Starter) refuseDeleted(topic string) error {
	remedy := admin.StartOver
	if slices.Contains(s.base.InputTopics(), topic) {
		remedy = "start a new Application from a savepoint, with ResumeAt for this topic, or start over with millrace reset, which rebuilds the state from only what the inputs still hold"
	}
	return fmt.Errorf("topic %s has been deleted since the application last ran, so its state and offsets no longer agree; %s", topic, remedy)
}

// checkIdentities comes before any topic is made, and before any is written to.
func (s *Starter) checkIdentities(ctx context.Context, recorded, now *plan.Metadata) error {
	kept := slices.DeleteFunc(slices.Sorted(maps.Keys(now.Topics)), func(topic string) bool {
		return recorded.Topics[topic] == "" && !slices.Contains(recorded.Shuffles, topic)
	})
	topics, err := s.Cluster.DescribeExpected(ctx, kept...)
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
func (s *Starter) checkShuffleEnds(ctx context.Context, tps []admin.TopicPartition) error {
	positions := map[admin.TopicPartition]int64{}
	for _, tp := range tps {
		positions[tp] = s.Progress.Position(progress.PositionName(tp))
	}
	ends, err := s.Cluster.Offsets(ctx, admin.LogEnd, tps...)
	if i := slices.IndexFunc(tps, func(tp admin.TopicPartition) bool { return positions[tp] > ends[tp] }); i >= 0 && err == nil {
		return fmt.Errorf("%v ends at offset %d, and had been read up to %d, so it has been deleted or has lost records; %s", tps[i], ends[tps[i]], positions[tps[i]], admin.StartOver)
	}
	return err
}

// forgetReplaced drops the positions in topics that the topology reads again, if
// they have been made anew since it last did.
func (s *Starter) forgetReplaced(producer *txn.Producer, recorded *plan.Metadata) {
	for _, id := range s.Plan.TaskIDs {
		for _, stage := range id.Stages {
			for _, read := range s.Plan.Reads(stage, id.Partition) {
				if former := recorded.Former[read.Topic]; former != "" && former != s.Plan.Topics[read.Topic].ID {
					name := s.Plan.InputName(read, stage.Global(), id)
					producer.WriteProgress(name, progress.Entry{}.Reset().Add(name).Add(progress.CompleteName(name)))
				}
			}
		}
	}
}
